#include "support/testing.h"

#include <qmill/compiler.h>

static void compiling_reaches_the_parser_or_names_the_option(void **state) {
    (void)state;
    qm_device *device = NULL;
    qm_function *function = NULL;
    assert_ok(qm_device_open("cpu", NULL, &device));
    const qm_compile_options options = {.size = sizeof options, .name = "nonsense.ttir"};
    const qm_status status = qm_function_compile(device, "?", 1, &options, &function);
    if (QMILL_COMPILER) {
        assert_fails(status, QM_ERR_DATA, "nonsense.ttir is not TTIR");
    } else {
        assert_fails(status, QM_ERR_UNSUPPORTED, "QMILL_COMPILER");
    }
    assert_null(function);
    qm_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiling_reaches_the_parser_or_names_the_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
