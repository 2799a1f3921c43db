/* What keeps a file's contents from steering the terminal or the hash tables. */
#include "base/common.h"
#include "base/text.h"
#include "model/text/vocab.h"
#include "support/sandbox.h"

static void a_message_holds_no_control_but_newline_and_tab(void **state) {
    (void)state;
    qm_fail(QM_ERR_DATA, "%s", "\x1b[m\r\xC2\x9B\xFF\xC3\xA9\t\n");
    qm_fail(QM_ERR_DATA, "again: %s", qm_last_error());
    assert_string_equal(qm_last_error(), "again: \\x1b[m\\x0d\\xc2\\x9b\\xff\xC3\xA9\t\n");
}

static void escaping_stops_before_what_does_not_fit(void **state) {
    (void)state;
    char escaped[6];
    qm_escape("a\x1b\x1b", escaped, sizeof escaped);
    assert_string_equal(escaped, "a\\x1b");
    qm_escape("abcd\xC3\xA9", escaped, sizeof escaped);
    assert_string_equal(escaped, "abcd");
}

static void write_vocabulary(const char *path) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    qm_string tokens[sizeof letters - 1];
    for (size_t i = 0; i < QM_COUNT(tokens); i++) {
        tokens[i] = (qm_string){&letters[i], 1};
    }
    const qm_gguf_entry entry = {"tokenizer.ggml.tokens", QM_GGUF_STRING, true, QM_COUNT(tokens),
                                 tokens};
    qm_gguf_writer *writer = NULL;
    assert_ok(qm_gguf_writer_open(path, &writer));
    assert_ok(qm_gguf_writer_set(writer, &entry));
    assert_ok(qm_gguf_writer_finish(writer));
    qm_gguf_writer_close(writer);
}

static void a_file_cannot_choose_where_its_tokens_hash(void **state) {
    (void)state;
    write_vocabulary("vocab.gguf");
    qm_gguf *file = NULL;
    assert_ok(qm_gguf_open("vocab.gguf", &file));
    qm_vocab loads[2] = {0};
    for (size_t i = 0; i < QM_COUNT(loads); i++) {
        assert_ok(qm_vocab_load(file, &loads[i]));
        assert_int_equal(qm_vocab_find(&loads[i], "c", 1), 2);
    }
    assert_memory_not_equal(loads[0].slots, loads[1].slots,
                            (loads[0].slot_mask + 1) * sizeof(qm_vocab_slot));
    qm_vocab_release(&loads[0]);
    qm_vocab_release(&loads[1]);
    qm_gguf_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_holds_no_control_but_newline_and_tab),
        cmocka_unit_test(escaping_stops_before_what_does_not_fit),
        sandboxed_test(a_file_cannot_choose_where_its_tokens_hash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
