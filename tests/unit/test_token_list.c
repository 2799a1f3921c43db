/* A tokenizer.json on its way into a GGUF. */
#include "model/import/tokens.h"
#include "support/testing.h"

#include <string.h>

static void a_merge_spells_nul_as_its_tokens_do(void **state) {
    (void)state;
    static const char text[] =
        "{\"normalizer\": {\"pattern\": {\"String\": \" \"}, \"content\": \"" QM_SPACE_MARK "\"},"
        " \"model\": {\"byte_fallback\": true,"
        " \"vocab\": {\"a\": 0, \"\\u0000\": 1, \"a\\u0000\": 2},"
        " \"merges\": [[\"a\", \"\\u0000\"]]}}";
    json_t *json = NULL;
    assert_ok(qm_json_parse((qm_string){text, strlen(text)}, "tokenizer.json", &json));
    qm_token_list list = {0};
    assert_ok(qm_token_list_init(&list, 3));
    assert_ok(qm_tokenizer_json_read(json, &(qm_warnings){0}, &list));

    assert_int_equal(list.texts[2].length, 2);
    assert_memory_equal(list.texts[2].data, "a\0", 2);
    assert_int_equal(list.merges[0].length, 3);
    assert_memory_equal(list.merges[0].data, "a \0", 3);
    qm_token_list_release(&list);
    json_decref(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_merge_spells_nul_as_its_tokens_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
