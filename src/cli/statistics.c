#include "cli/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare(const void *a, const void *b) {
    const double first = *(const double *)a;
    const double second = *(const double *)b;
    return (first > second) - (first < second);
}

cli_summary cli_summarize(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, compare);
    cli_summary summary = {
        .median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
        .least = samples[0],
        .most = samples[count - 1],
    };
    for (size_t i = 0; i < count; i++) {
        summary.mean += samples[i] / (double)count;
    }
    double variance = 0;
    for (size_t i = 0; count > 1 && i < count; i++) {
        variance += pow(samples[i] - summary.mean, 2) / (double)(count - 1);
    }
    summary.deviation = sqrt(variance);
    return summary;
}
