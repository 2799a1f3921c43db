#include "cli/trace.h"

#include "base/common.h"
#include "base/output_file.h"
#include "base/platform.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdarg.h>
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
};

/* For our own short pieces of JSON. Text from elsewhere goes through put_string(). */
__attribute__((format(printf, 2, 3))) static void put(cli_trace *trace, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    qm_output_file_write(trace->file, text, strlen(text));
}

/* Bytes that are not UTF-8, as at the end of a label that was cut short, become U+FFFD. */
static void put_string(cli_trace *trace, const char *text) {
    const size_t length = strlen(text);
    size_t written = 0;
    put(trace, "\"");
    for (size_t at = 0; at < length;) {
        uint32_t code = 0xFFFD;
        const size_t bytes = qm_utf8_decode(text + at, length - at, &code);
        if (bytes == 0 || code < 0x20 || code == '"' || code == '\\') {
            qm_output_file_write(trace->file, text + written, at - written);
            put(trace, "\\u%04" PRIx32, code);
            written = at + 1;
        }
        at += qm_max(1, bytes);
    }
    qm_output_file_write(trace->file, text + written, length - written);
    put(trace, "\"");
}

static void name_group(cli_trace *trace, int group, const char *name) {
    put(trace, "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"%s\"}}",
        group, name);
}

static void name_track(cli_trace *trace, int group, uint64_t track, const char *name) {
    put(trace, ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%" PRIu64, group,
        track);
    put(trace, ",\"args\":{\"name\":\"%s\"}}", name);
}

static void put_header(cli_trace *trace, uint32_t queues) {
    put(trace, "{\"traceEvents\":[\n");
    name_group(trace, STREAMS, "streams");
    put(trace, ",\n");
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

static void put_microseconds(cli_trace *trace, const char *key, uint64_t nanoseconds) {
    put(trace, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, nanoseconds / 1000, nanoseconds % 1000);
}

/* Leaves the slice open within its "args". */
static void begin_slice(cli_trace *trace, int group, uint64_t track, const qm_span *span) {
    put(trace, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%" PRIu64 ",\"cat\":\"%s\",\"name\":", group,
        track, qm_op_name(span->op));
    put_string(trace, span->label[0] != '\0' ? span->label : qm_op_name(span->op));
    put_microseconds(trace, "ts", span->begin - trace->origin);
    put_microseconds(trace, "dur", span->end - span->begin);
    put(trace, ",\"args\":{\"kernel\":");
    put_string(trace, span->kernel);
}

void cli_trace_add(cli_trace *trace, const qm_span *span) {
    while (trace->streams_named < span->stream) {
        char name[32];
        snprintf(name, sizeof name, "stream %" PRIu64, ++trace->streams_named);
        name_track(trace, STREAMS, trace->streams_named, name);
    }
    if (span->worker == 0) {
        begin_slice(trace, STREAMS, span->stream, span);
        put(trace, ",\"bytes\":%" PRIu64 ",\"multiply_adds\":%" PRIu64 "}}", span->bytes,
            span->multiply_adds);
    }
    begin_slice(trace, WORKERS, span->queue * trace->team_size + span->worker, span);
    put_microseconds(trace, "barrier_us", span->waited);
    put(trace, "}}");
}

qm_status cli_trace_finish(cli_trace *trace) {
    put(trace, "\n]}\n");
    return qm_output_file_finish(trace->file);
}

void cli_trace_close(cli_trace *trace) {
    if (trace != NULL) {
        qm_output_file_close(trace->file);
        free(trace);
    }
}
