#include "cli/trace.h"

#include "base/common.h"
#include "base/output_file.h"
#include "base/platform.h"
#include "cli/json_output.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The format groups tracks ("threads") into "processes". */
enum { STREAMS = 1, WORKERS = 2 };

struct cli_trace {
    qm_output_file *file;
    uint64_t origin; /* nanoseconds */
    uint32_t team_size;
    uint64_t streams_named;
    bool has_events;
    bool lost_events; /* for want of memory */
};

static void put_text(cli_trace *trace, const char *text) {
    qm_output_file_write(trace->file, text, strlen(text));
}

/* Takes over the event. Fifteen digits give a time to the nanosecond for eleven days. */
static void put_event(cli_trace *trace, json_t *event) {
    char *text = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
    if (text == NULL) {
        trace->lost_events = true;
        return;
    }
    put_text(trace, trace->has_events ? ",\n" : "\n");
    put_text(trace, text);
    trace->has_events = true;
    free(text);
}

static void name_group(cli_trace *trace, int group, const char *name) {
    put_event(trace, json_pack("{s:s, s:s, s:i, s:{s:s}}", "ph", "M", "name", "process_name", "pid",
                               group, "args", "name", name));
}

static void name_track(cli_trace *trace, int group, uint64_t track, const char *name) {
    put_event(trace, json_pack("{s:s, s:s, s:i, s:I, s:{s:s}}", "ph", "M", "name", "thread_name",
                               "pid", group, "tid", (json_int_t)track, "args", "name", name));
}

static void put_header(cli_trace *trace, uint32_t queues) {
    put_text(trace, "{\"traceEvents\":[");
    name_group(trace, STREAMS, "streams");
    name_group(trace, WORKERS, "workers");
    name_track(trace, STREAMS, 0, "synchronous calls");
    for (uint32_t track = 0; track < queues * trace->team_size; track++) {
        char name[48];
        snprintf(name, sizeof name, "queue %u worker %u", track / trace->team_size,
                 track % trace->team_size);
        name_track(trace, WORKERS, track, name);
    }
}

qm_status cli_trace_open(const char *path, const qm_device_info *device, cli_trace **trace) {
    cli_trace *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    const qm_status status = qm_output_file_open(path, &made->file);
    if (status != QM_OK) {
        free(made);
        return status;
    }
    made->origin = qm_platform_nanoseconds();
    made->team_size = device->threads / device->queues;
    put_header(made, device->queues);
    *trace = made;
    return QM_OK;
}

static json_t *microseconds(uint64_t nanoseconds) {
    return json_real((double)nanoseconds / 1000);
}

static void put_slice(cli_trace *trace, int group, uint64_t track, const qm_span *span,
                      json_t *arguments) {
    const char *op = qm_op_name(span->op);
    cli_json_set(&arguments, "kernel", cli_json_text(span->kernel));
    json_t *event = json_pack("{s:s, s:i, s:I, s:s}", "ph", "X", "pid", group, "tid",
                              (json_int_t)track, "cat", op);
    cli_json_set(&event, "name", cli_json_text(span->label[0] != '\0' ? span->label : op));
    cli_json_set(&event, "ts", microseconds(span->begin - trace->origin));
    cli_json_set(&event, "dur", microseconds(span->end - span->begin));
    cli_json_set(&event, "args", arguments);
    put_event(trace, event);
}

void cli_trace_add(cli_trace *trace, const qm_span *span) {
    while (trace->streams_named < span->stream) {
        char name[32];
        snprintf(name, sizeof name, "stream %" PRIu64, ++trace->streams_named);
        name_track(trace, STREAMS, trace->streams_named, name);
    }
    if (span->worker == 0) {
        put_slice(trace, STREAMS, span->stream, span,
                  json_pack("{s:o, s:o}", "bytes", cli_json_count(span->bytes), "multiply_adds",
                            cli_json_count(span->multiply_adds)));
    }
    put_slice(trace, WORKERS, span->queue * trace->team_size + span->worker, span,
              json_pack("{s:o}", "barrier_us", microseconds(span->waited)));
}

qm_status cli_trace_finish(cli_trace *trace) {
    put_text(trace, "\n]}\n");
    return trace->lost_events ? qm_out_of_memory() : qm_output_file_finish(trace->file);
}

void cli_trace_close(cli_trace *trace) {
    if (trace != NULL) {
        qm_output_file_close(trace->file);
        free(trace);
    }
}
