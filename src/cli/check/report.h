/* A report of a sweep, with what someone who lacks the machine needs to mend a failure. */
#ifndef QM_CLI_CHECK_REPORT_H
#define QM_CLI_CHECK_REPORT_H

#include "cli/check/sweep.h"

/* As check_sweep_and_sum_up(). What that prints goes to the file, whether or not it succeeds, and
 * then to standard output. */
int check_sweep_with_report(const check_request *request, const char *path);

#endif
