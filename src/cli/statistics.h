#ifndef QM_CLI_STATISTICS_H
#define QM_CLI_STATISTICS_H

#include <stddef.h>

typedef struct cli_summary {
    double median;
    double mean;
    double deviation;
    double least;
    double most;
} cli_summary;

/* Sorts the samples, of which there is at least one. */
cli_summary cli_summarize(double *samples, size_t count);

#endif
