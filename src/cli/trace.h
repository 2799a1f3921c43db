/* Writes spans as a Chrome trace, for --trace. Each goes to the file as it comes. */
#ifndef QM_CLI_TRACE_H
#define QM_CLI_TRACE_H

#include <qmill/plan.h>

typedef struct cli_trace cli_trace;

qm_status cli_trace_open(const char *path, const qm_device_info *device, cli_trace **trace);

/* A failure to write shows when the trace is finished. */
void cli_trace_add(cli_trace *trace, const qm_span *span);
qm_status cli_trace_finish(cli_trace *trace);

/* Leaves no file unless the trace was finished. Takes NULL. */
void cli_trace_close(cli_trace *trace);

#endif
