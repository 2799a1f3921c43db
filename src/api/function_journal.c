/* Reads what a compiled kernel has recorded: its printed lines and the times of its loops. */
#include "api/function.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void format_value(const qm_printed *line, char *text, size_t size) {
    double real = 0;
    memcpy(&real, &line->value, sizeof real);
    if (line->style == QM_PRINT_SIGNED) {
        snprintf(text, size, "%" PRId64, (int64_t)line->value);
    } else if (line->style == QM_PRINT_REAL) {
        snprintf(text, size, "%.9g", real);
    } else if (line->style != QM_PRINT_NOTHING) {
        snprintf(text, size, line->style == QM_PRINT_HEX ? "0x%" PRIx64 : "%" PRIu64, line->value);
    }
}

static void format_line(const qm_function *function, const qm_printed *line, char *text,
                        size_t size) {
    char index[32] = "";
    char value[32] = "";
    if (line->index >= 0) {
        snprintf(index, sizeof index, " idx (%d)", line->index);
    }
    format_value(line, value, sizeof value);
    snprintf(text, size, "pid (%u, %u, %u)%s%s%s", line->id[0], line->id[1], line->id[2], index,
             qm_function_string(function, QM_FIRST_PRINT_STRING + (size_t)line->print), value);
}

qm_status qm_function_take_output(qm_function *function, qm_log_fn receive, void *user) {
    QM_TRY(qm_check_pointer(function, "function"));
    if (receive == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "receive is null");
    }
    if (function->journal == NULL) {
        return QM_OK;
    }
    char text[1024];
    uint64_t count = 0;
    QM_TRY(
        qm_buffer_read(function->journal, offsetof(qm_journal, line_count), &count, sizeof count));
    for (size_t i = 0; i < count && i < QM_JOURNAL_LINES; i++) {
        qm_printed line;
        QM_TRY(qm_buffer_read(function->journal, offsetof(qm_journal, lines) + i * sizeof line,
                              &line, sizeof line));
        format_line(function, &line, text, sizeof text);
        receive(text, user);
    }
    if (count > QM_JOURNAL_LINES) {
        snprintf(text, sizeof text, "... and %" PRIu64 " more lines", count - QM_JOURNAL_LINES);
        receive(text, user);
    }
    count = 0;
    return qm_buffer_write(function->journal, offsetof(qm_journal, line_count), &count,
                           sizeof count);
}

const char *qm_function_loop(qm_function *function, size_t index, uint64_t *runs, double *seconds) {
    qm_loop_time time;
    if (function == NULL || runs == NULL || seconds == NULL || index >= function->manifest.loops ||
        qm_buffer_read(function->journal, offsetof(qm_journal, loops) + index * sizeof time, &time,
                       sizeof time) != QM_OK) {
        return NULL;
    }
    *runs = time.runs;
    *seconds = (double)time.nanoseconds * 1e-9;
    return qm_function_string(function, QM_FIRST_PRINT_STRING + function->manifest.prints + index);
}
