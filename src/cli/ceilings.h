/* What a device can do at best, measured on the spot. */
#ifndef QM_CLI_CEILINGS_H
#define QM_CLI_CEILINGS_H

#include <qmill/device.h>

/* Per second, for the whole team. */
typedef struct cli_ceilings {
    double integer_macs; /* byte products in registers, summed as narrowly as the CPU allows */
    double float_macs;
    double read_bytes; /* from memory that no cache holds */
} cli_ceilings;

/* The median of several short runs of each. Takes about half a second. */
qm_status cli_measure_ceilings(qm_device *device, cli_ceilings *ceilings);

#endif
