/* The writer, and the reader on what it writes. tests/cli/test_gguf_files.py has others' files. */
#include "base/common.h"
#include "gguf/reader.h"
#include "support/sandbox.h"

#include <qmill/gguf.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define SAMPLE "sample.gguf"

enum { DATA_BYTES = 2 * 18 + 4 * 20 + 8 * 4, MAX_FILE_BYTES = 4096 };

static const qm_gguf_tensor tensors[] = {
    {"weights", QM_TYPE_Q4_0, 2, .shape = {32, 2}},
    {"empty", QM_TYPE_F16, 2, .shape = {4, 0}},
    {"turbo", QM_TYPE_TQ4_1S, 1, .shape = {128}},
    {"cube", QM_TYPE_F32, 4, .shape = {2, 2, 1, 2}},
};

static const qm_string words[] = {{"a\0b", 3}, {NULL, 0}};

static const qm_gguf_entry entries[] = {
    {"count", QM_GGUF_F64, false, 1, &(double){0.5}},
    {"words", QM_GGUF_STRING, true, 2, words},
    {"huge", QM_GGUF_U64, false, 1, &(uint64_t){UINT64_MAX}},
    {"count", QM_GGUF_I16, true, 2, (int16_t[]){5, -300}},
};

static qm_status fill_sample(qm_gguf_writer *writer, uint32_t alignment) {
    QM_TRY(qm_gguf_writer_set(
        writer, &(qm_gguf_entry){"general.alignment", QM_GGUF_U32, false, 1, &alignment}));
    for (size_t i = 0; i < QM_COUNT(entries); i++) {
        QM_TRY(qm_gguf_writer_set(writer, &entries[i]));
    }
    for (size_t i = 0; i < QM_COUNT(tensors); i++) {
        QM_TRY(qm_gguf_writer_add_tensor(writer, &tensors[i]));
    }
    uint8_t data[DATA_BYTES];
    for (size_t i = 0; i < DATA_BYTES; i++) {
        data[i] = (uint8_t)i;
    }
    for (size_t done = 0; done < DATA_BYTES; done += 25) { /* pieces that straddle tensors */
        QM_TRY(qm_gguf_writer_write(writer, data + done, qm_min(25, DATA_BYTES - done)));
    }
    return qm_gguf_writer_finish(writer);
}

static qm_status write_sample(uint32_t alignment) {
    qm_gguf_writer *writer = NULL;
    QM_TRY(qm_gguf_writer_open(SAMPLE, &writer));
    const qm_status status = fill_sample(writer, alignment);
    qm_gguf_writer_close(writer);
    return status;
}

static void tensors_come_back_at_any_alignment(void **state) {
    (void)state;
    for (uint32_t alignment = 1; alignment <= 1024; alignment *= 4) {
        qm_gguf *file = NULL;
        assert_ok(write_sample(alignment));
        assert_ok(qm_gguf_open(SAMPLE, &file));
        size_t position = 0;
        for (size_t i = 0; i < QM_COUNT(tensors); i++) {
            const qm_gguf_tensor *tensor = qm_gguf_tensor_at(file, i);
            assert_ptr_equal(qm_gguf_find_tensor(file, tensors[i].name), tensor);
            assert_int_equal(tensor->type, tensors[i].type);
            assert_memory_equal(tensor->shape, tensors[i].shape,
                                tensors[i].dims * sizeof(uint64_t));
            assert_int_equal((uintptr_t)tensor->data % alignment, 0);
            for (size_t byte = 0; byte < tensor->bytes; byte++) {
                assert_int_equal(((const uint8_t *)tensor->data)[byte], position++);
            }
        }
        assert_int_equal(position, DATA_BYTES);
        assert_null(qm_gguf_tensor_at(file, QM_COUNT(tensors)));
        assert_null(qm_gguf_find_tensor(file, "weight"));
        qm_gguf_close(file);
    }
}

static void entries_come_back_and_convert_only_where_they_fit(void **state) {
    (void)state;
    qm_gguf *file = NULL;
    assert_ok(write_sample(32));
    assert_ok(qm_gguf_open(SAMPLE, &file));
    assert_int_equal(qm_gguf_entry_count(file), 4);
    const qm_gguf_entry *count = qm_gguf_find_entry(file, "count");
    const qm_gguf_entry *text = qm_gguf_find_entry(file, "words");
    int64_t integer = 0;
    double real = 0;
    qm_string string = {0};
    assert_ok(qm_gguf_entry_int(count, 1, &integer));
    assert_ok(qm_gguf_entry_float(count, 0, &real));
    assert_ok(qm_gguf_entry_string(text, 0, &string));
    assert_true(integer == -300 && real == 5 && string.length == 3);
    assert_memory_equal(string.data, "a\0b", 3);

    assert_fails(qm_gguf_entry_int(count, 2, &integer), QM_ERR_DATA, "count has 2 values");
    assert_fails(qm_gguf_entry_string(count, 0, &string), QM_ERR_DATA, "count is not a string");
    assert_fails(qm_gguf_entry_float(text, 0, &real), QM_ERR_DATA, "words is not a number");
    assert_fails(qm_gguf_entry_int(&entries[0], 0, &integer), QM_ERR_DATA, "not an integer");
    assert_fails(qm_gguf_entry_int(&entries[2], 0, &integer), QM_ERR_DATA, "huge is too large");
    qm_gguf_close(file);
}

static void every_truncation_is_called_one(void **state) {
    (void)state;
    uint8_t bytes[MAX_FILE_BYTES];
    assert_ok(write_sample(32));
    const size_t size = sandbox_read(SAMPLE, bytes, sizeof bytes);
    for (size_t kept = 1; kept < size; kept++) {
        qm_gguf *file = NULL;
        sandbox_write(SAMPLE, bytes, kept);
        assert_fails(qm_gguf_open(SAMPLE, &file), QM_ERR_DATA, "truncated");
        assert_null(file);
    }
}

static void no_damaged_byte_puts_a_tensor_outside_the_file(void **state) {
    (void)state;
    const uint8_t flips[] = {0x01, 0x08, 0x20, 0x80, 0xFF};
    uint8_t bytes[MAX_FILE_BYTES];
    assert_ok(write_sample(32));
    const size_t size = sandbox_read(SAMPLE, bytes, sizeof bytes);
    for (size_t trial = 0; trial < size * sizeof flips; trial++) {
        bytes[trial % size] ^= flips[trial / size];
        sandbox_write(SAMPLE, bytes, size);
        bytes[trial % size] ^= flips[trial / size];
        qm_gguf *file = NULL;
        if (qm_gguf_open(SAMPLE, &file) != QM_OK) {
            continue;
        }
        for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
            const qm_gguf_tensor *tensor = qm_gguf_tensor_at(file, i);
            const size_t offset = (uintptr_t)tensor->data - (uintptr_t)file->shards->contents.data;
            assert_in_range(offset, 0, size);
            assert_in_range(tensor->bytes, 0, size - offset);
        }
        qm_gguf_close(file);
    }
}

static void the_writer_refuses_what_would_not_be_a_valid_file(void **state) {
    (void)state;
    const uint8_t data[64] = {0};
    const qm_gguf_tensor ragged = {"ragged", QM_TYPE_Q4_K, 1, .shape = {100}};
    qm_gguf_writer *writer = NULL;
    assert_fails(write_sample(24), QM_ERR_DATA, "power of two");
    assert_ok(qm_gguf_writer_open(SAMPLE, &writer));
    assert_fails(qm_gguf_writer_add_tensor(writer, &ragged), QM_ERR_ARGUMENT, "'ragged'");
    assert_ok(qm_gguf_writer_add_tensor(writer, &tensors[0]));
    assert_ok(qm_gguf_writer_write(writer, data, 10));
    assert_fails(qm_gguf_writer_set(writer, &entries[0]), QM_ERR_ARGUMENT, "too late");
    assert_fails(qm_gguf_writer_finish(writer), QM_ERR_ARGUMENT, "only 10 of its 36 bytes");
    assert_fails(qm_gguf_writer_write(writer, data, 30), QM_ERR_ARGUMENT, "4 more bytes");
    qm_gguf_writer_close(writer);

    assert_ok(qm_gguf_writer_open(SAMPLE, &writer));
    assert_ok(qm_gguf_writer_add_tensor(writer, &tensors[0]));
    assert_fails(fill_sample(writer, 32), QM_ERR_DATA, "'weights' appears twice");
    qm_gguf_writer_close(writer);
    assert_int_equal(sandbox_file_count(), 0);
}

/* A limit on file size stands in for the disk. One sample fails when flushed, the other sooner. */
static void a_full_disk_gives_one_message_and_leaves_nothing(void **state) {
    (void)state;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (uint32_t alignment = 32; alignment <= 65536; alignment *= 2048) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
        const qm_status status = write_sample(alignment);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_fails(status, QM_ERR_IO, "cannot write " SAMPLE ": File too large");
        assert_int_equal(sandbox_file_count(), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(tensors_come_back_at_any_alignment),
        sandboxed_test(entries_come_back_and_convert_only_where_they_fit),
        sandboxed_test(every_truncation_is_called_one),
        sandboxed_test(no_damaged_byte_puts_a_tensor_outside_the_file),
        sandboxed_test(the_writer_refuses_what_would_not_be_a_valid_file),
        sandboxed_test(a_full_disk_gives_one_message_and_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
