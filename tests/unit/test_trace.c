/* No command can give an op an arbitrary label, so the writer is compiled into this test. */
#include "cli/trace.c" /* NOLINT(bugprone-suspicious-include) */

#include "support/sandbox.h"

#include <jansson.h>

static const qm_device_info device = {.threads = 4, .queues = 2};

static void add_span(cli_trace *trace, const char *label) {
    const uint64_t now = qm_platform_nanoseconds();
    const qm_span span = {QM_OP_TASK, label, label, .queue = 1, .worker = 1, .begin = now, now + 5};
    cli_trace_add(trace, &span);
}

static void any_label_gives_valid_json(void **state) {
    (void)state;
    static const char *const labels[][2] = {
        {"\"quoted\\\" %s\n\t\x01", "\"quoted\\\" %s\n\t\x01"},
        {"caf\xC3\xA9 \xF0\x9F\x98\x80", "caf\xC3\xA9 \xF0\x9F\x98\x80"},
        {"\xFF cut \xC3", "\xEF\xBF\xBD cut \xEF\xBF\xBD"},
        {"", "task"},
    };
    for (size_t i = 0; i < QM_COUNT(labels); i++) {
        cli_trace *trace = NULL;
        if (cli_trace_open("trace.json", &device, &trace) != QM_OK) {
            fail_msg("%s", qm_last_error());
            return;
        }
        add_span(trace, labels[i][0]);
        assert_ok(cli_trace_finish(trace));
        cli_trace_close(trace);

        json_t *root = json_load_file("trace.json", 0, NULL);
        assert_non_null(root);
        const json_t *events = json_object_get(root, "traceEvents");
        const json_t *slice = json_array_get(events, json_array_size(events) - 1);
        assert_string_equal(json_string_value(json_object_get(slice, "name")), labels[i][1]);
        assert_int_equal(json_integer_value(json_object_get(slice, "tid")), 3);
        json_decref(root);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {sandboxed_test(any_label_gives_valid_json)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
