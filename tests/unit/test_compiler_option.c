#include "compiler/target.h"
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

#if QMILL_COMPILER && defined(__x86_64__)
static void each_instruction_set_gets_the_widest_code_that_it_allows(void **state) {
    (void)state;
    const ir_target *widest = NULL;
    assert_ok(ir_find_target("host", &widest));
    assert_ptr_equal(ir_target_for_isa("amx"), widest);
    assert_ptr_equal(ir_target_for_isa("avx512-vnni"), widest);
    assert_ptr_equal(ir_target_for_isa("avx512"), widest);
    assert_string_equal(ir_target_for_isa("avx-vnni")->name, "avx2");
    assert_string_equal(ir_target_for_isa("avx2")->name, "avx2");
    assert_string_equal(ir_target_for_isa("portable")->name, "portable");
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiling_reaches_the_parser_or_names_the_option),
#if QMILL_COMPILER && defined(__x86_64__)
        cmocka_unit_test(each_instruction_set_gets_the_widest_code_that_it_allows),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
