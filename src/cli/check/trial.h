/* Running one case in every variant: of layout, scratch and tiles. The first variant must agree
 * with the reference, and the others must have its bits, unless the entry says that they vary. */
#ifndef QM_CLI_CHECK_TRIAL_H
#define QM_CLI_CHECK_TRIAL_H

#include "cli/check/case.h"
#include "cli/check/placement.h"

/* What the sweep is doing, as text that the parent process can print after a crash. */
typedef struct check_activity {
    char kernel[QM_KERNEL_NAME_BYTES];
    char name[128];
    char variant[48];
} check_activity;

typedef struct check_rig {
    qm_device *roomy;
    qm_device *tight; /* the same, with the least scratch that it accepts */
    check_slot slots[QM_OP_OPERANDS];

    const char *only_variant; /* for the ops that it applies to; NULL for all */
    const char *entry_name;
    bool entry_entered; /* its launch counter has moved for an op with work in it */
} check_rig;

/* Keeps the kernel and the variant in `activity` up to date. */
qm_status check_run_case(check_rig *rig, const qm_case *c, uint64_t seed, check_activity *activity);

/* Closes the devices too. */
void check_rig_free(check_rig *rig);

#endif
