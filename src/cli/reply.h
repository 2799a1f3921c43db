/* Prints a reply: as text while it comes, or as JSON at its end. */
#ifndef QM_CLI_REPLY_H
#define QM_CLI_REPLY_H

#include "model/grow.h"

#include <qmill/generate.h>

typedef struct cli_reply {
    qm_piece last;
    qm_text text; /* free its data, even after a failure */
} cli_reply;

/* Ctrl-C cancels the request. The counts and the speed follow on standard error. */
qm_status cli_print_reply(qm_generator *generator, const qm_request_options *options, bool as_json,
                          cli_reply *reply);

#endif
