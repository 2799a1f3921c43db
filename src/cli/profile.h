/* Sums spans by op and by kernel, for --profile. */
#ifndef QM_CLI_PROFILE_H
#define QM_CLI_PROFILE_H

#include "cli/ceilings.h"

#include <qmill/plan.h>

typedef struct cli_profile cli_profile;

/* Release it with free(). */
qm_status cli_profile_create(cli_profile **profile);

void cli_profile_add(cli_profile *profile, const qm_span *span);

/* Prints the tables on stderr, while the device is still open. The ceilings may be NULL. */
void cli_profile_print(cli_profile *profile, const cli_ceilings *ceilings);

#endif
