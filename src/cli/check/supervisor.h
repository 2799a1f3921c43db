/* Runs the sweep in a child process. When a kernel crashes or hangs, the parent names the case, and
 * another child goes on from the next entry. */
#ifndef QM_CLI_CHECK_SUPERVISOR_H
#define QM_CLI_CHECK_SUPERVISOR_H

#include "cli/check/sweep.h"

enum { CHECK_NO_CASES = -1 };

/* Sweeps, and prints the totals. Returns an exit code, or CHECK_NO_CASES. The calling process must
 * not have opened a GPU. */
int check_sweep_and_sum_up(const check_request *request);

#endif
