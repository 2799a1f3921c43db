#include "base/common.h"
#include "support/sandbox.h"
#include "support/testing.h"

#include <qmill/text.h>

#include <stdio.h>
#include <string.h>

#define REPLACEMENT "\xEF\xBF\xBD"

/* A SentencePiece vocabulary in which token i is byte i, and then these. */
enum { BOS = 256, EOS, END_OF_TURN, THINK, PADDING, SPACE, SPACE_A, TOKEN_COUNT };
static const char *const spellings[] = {"<s>", "</s>", "<|im_end|>", "<▁>", "[PAD]", "▁", "▁a"};
static const uint8_t kinds[] = {3, 3, 1, 4, 5, 1, 1};

typedef struct fixture {
    qm_gguf *file;
    qm_tokenizer *tokenizer;
} fixture;

static void write_vocabulary(const char *path) {
    char byte_spellings[256][sizeof "<0xFF>"];
    qm_string tokens[TOKEN_COUNT];
    uint8_t types[TOKEN_COUNT];
    for (unsigned byte = 0; byte < 256; byte++) {
        snprintf(byte_spellings[byte], sizeof byte_spellings[byte], "<0x%02X>", byte);
    }
    for (size_t i = 0; i < TOKEN_COUNT; i++) {
        const char *spelling = i < BOS ? byte_spellings[i] : spellings[i - BOS];
        tokens[i] = (qm_string){spelling, strlen(spelling)};
        types[i] = i < BOS ? 6 : kinds[i - BOS];
    }
    const qm_gguf_entry entries[] = {
        {"tokenizer.ggml.model", QM_GGUF_STRING, false, 1, &(qm_string){"llama", 5}},
        {"tokenizer.ggml.tokens", QM_GGUF_STRING, true, TOKEN_COUNT, tokens},
        {"tokenizer.ggml.token_type", QM_GGUF_U8, true, TOKEN_COUNT, types},
        {"tokenizer.ggml.bos_token_id", QM_GGUF_I16, false, 1, &(int16_t){BOS}},
        {"tokenizer.ggml.eos_token_id", QM_GGUF_U64, false, 1, &(uint64_t){EOS}},
    };
    qm_gguf_writer *writer = NULL;
    assert_ok(qm_gguf_writer_open(path, &writer));
    for (size_t i = 0; i < QM_COUNT(entries); i++) {
        assert_ok(qm_gguf_writer_set(writer, &entries[i]));
    }
    assert_ok(qm_gguf_writer_finish(writer));
    qm_gguf_writer_close(writer);
}

static int load_tokenizer(void **state) {
    static fixture loaded;
    assert_int_equal(sandbox_enter(state), 0);
    write_vocabulary("vocabulary.gguf");
    assert_ok(qm_gguf_open("vocabulary.gguf", &loaded.file));
    assert_int_equal(sandbox_leave(state), 0); /* the mapping outlives the file's name */
    assert_ok(qm_tokenizer_load(loaded.file, &loaded.tokenizer));
    *state = &loaded;
    return 0;
}

static int release_tokenizer(void **state) {
    const fixture *f = *state;
    qm_tokenizer_release(f->tokenizer);
    qm_gguf_close(f->file);
    return 0;
}

/* `expected` has the text of each token, each followed by a bar, and then what finishing gives. */
static void check_stream(const fixture *f, uint32_t flags, const int32_t *tokens, size_t count,
                         const char *expected) {
    qm_detokenizer *detokenizer = NULL;
    assert_ok(qm_detokenizer_create(f->tokenizer, flags, &detokenizer));
    for (int round = 0; round < 2; round++) {
        char got[256];
        int length = 0;
        qm_string text;
        for (size_t i = 0; i < count; i++) {
            assert_ok(qm_detokenizer_push(detokenizer, tokens[i], &text));
            length += sprintf(got + length, "%.*s|", (int)text.length, text.data);
        }
        qm_detokenizer_finish(detokenizer, &text);
        sprintf(got + length, "%.*s", (int)text.length, text.data);
        assert_string_equal(got, expected);
    }
    qm_detokenizer_release(detokenizer);
}

static void a_character_comes_whole_with_its_last_token(void **state) {
    const int32_t tokens[] = {0xF0, 0x9F, 0x98, 0x80, 'x', 0xE0, 0xA4, 0xA8};
    check_stream(*state, 0, tokens, QM_COUNT(tokens), "|||😀|x|||न|");
}

static void broken_characters_become_replacements(void **state) {
    check_stream(*state, 0, (int32_t[]){0xE2, 0x82, SPACE_A}, 3, "||" REPLACEMENT " a|");
    check_stream(*state, 0, (int32_t[]){0x80, 0xFF}, 2, REPLACEMENT "|" REPLACEMENT "|");
    check_stream(*state, 0, (int32_t[]){0xED, 0xA0}, 2, "|" REPLACEMENT REPLACEMENT "|");
    check_stream(*state, 0, (int32_t[]){0xF0, 0x9F}, 2, "||" REPLACEMENT);
}

static void control_tokens_show_only_when_asked(void **state) {
    const int32_t tokens[] = {BOS, THINK, PADDING, END_OF_TURN};
    check_stream(*state, 0, tokens, 4, "|<▁>|||");
    check_stream(*state, QM_DECODE_SHOW_SPECIAL, tokens, 4, "<s>|<▁>|[PAD]|<|im_end|>|");
}

static void only_a_new_text_loses_its_first_space(void **state) {
    const int32_t tokens[] = {BOS, SPACE_A, SPACE_A};
    check_stream(*state, 0, tokens, 3, "| a| a|");
    check_stream(*state, QM_DECODE_NEW_TEXT, tokens, 3, "|a| a|");
}

static void generation_ends_at_eos_and_at_the_end_of_a_turn(void **state) {
    const fixture *f = *state;
    for (int32_t token = -1; token <= TOKEN_COUNT; token++) {
        assert_int_equal(qm_tokenizer_is_end(f->tokenizer, token),
                         token == EOS || token == END_OF_TURN);
    }
}

static void encoding_appends_and_takes_any_bytes(void **state) {
    const fixture *f = *state;
    const int32_t expected[] = {BOS, SPACE_A, 0, 0xFF, SPACE, SPACE_A};
    qm_tokens tokens = {0};
    assert_ok(qm_tokenizer_encode(f->tokenizer, NULL, 0, QM_ENCODE_ADD_SPECIAL, &tokens));
    assert_ok(qm_tokenizer_encode(f->tokenizer, "a\0\xFF  a", 6, 0, &tokens));
    assert_fails(qm_tokenizer_encode(f->tokenizer, "a", 1, 64, &tokens), QM_ERR_ARGUMENT, "flags");
    assert_int_equal(tokens.count, QM_COUNT(expected));
    assert_memory_equal(tokens.ids, expected, sizeof expected);
    qm_tokens_release(&tokens);
}

static void a_token_outside_the_vocabulary_is_refused(void **state) {
    const fixture *f = *state;
    qm_detokenizer *detokenizer = NULL;
    qm_string text;
    assert_ok(qm_detokenizer_create(f->tokenizer, 0, &detokenizer));
    assert_fails(qm_detokenizer_push(detokenizer, -1, &text), QM_ERR_ARGUMENT, "outside");
    assert_fails(qm_detokenizer_push(detokenizer, TOKEN_COUNT, &text), QM_ERR_ARGUMENT, "outside");
    qm_detokenizer_release(detokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_character_comes_whole_with_its_last_token),
        cmocka_unit_test(broken_characters_become_replacements),
        cmocka_unit_test(control_tokens_show_only_when_asked),
        cmocka_unit_test(only_a_new_text_loses_its_first_space),
        cmocka_unit_test(generation_ends_at_eos_and_at_the_end_of_a_turn),
        cmocka_unit_test(encoding_appends_and_takes_any_bytes),
        cmocka_unit_test(a_token_outside_the_vocabulary_is_refused),
    };
    return cmocka_run_group_tests(tests, load_tokenizer, release_tokenizer);
}
