/* A GGUF file, through all that reads one: its values, the tokenizer, the model and quantizing. */
#include "base/common.h"
#include "fuzz.h"
#include "model_files.h"

#include <string.h>

#define TEXT "<|im_start|>the hello 12 \xC3\xA9\xFF\n</s>"

enum { MOST_VALUES = 512 }; /* whole blocks of every type */

static void read_entry(const qm_gguf *file, const qm_gguf_entry *entry) {
    fuzz_require(qm_gguf_find_entry(file, entry->key) == entry, "an entry is found by its key");
    if (entry->count == 0) {
        return;
    }
    qm_string string = {0};
    double real = 0;
    if (qm_gguf_entry_string(entry, entry->count - 1, &string) == QM_OK) {
        fuzz_require(strnlen(string.data, string.length) <= string.length, "a string is there");
    } else {
        fuzz_require(qm_gguf_entry_float(entry, entry->count - 1, &real) == QM_OK,
                     "what is no string is a number");
    }
}

/* Decodes the end of the tensor, which is the part that a wrong size would put outside the file. */
static void read_tensor(const qm_gguf *file, const qm_gguf_tensor *tensor) {
    fuzz_require(qm_gguf_find_tensor(file, tensor->name) == tensor, "a tensor is found by name");
    if (!qm_type_readable(tensor->type) || tensor->bytes == 0) {
        return;
    }
    const size_t count = qm_min(tensor->shape[0], MOST_VALUES);
    size_t bytes = 0;
    fuzz_require(qm_row_size(tensor->type, count, &bytes) == QM_OK && bytes <= tensor->bytes,
                 "a tensor holds its rows");
    float values[MOST_VALUES];
    const uint8_t *blocks = (const uint8_t *)tensor->data + tensor->bytes - bytes;
    fuzz_require(qm_decode_row(tensor->type, blocks, count, values) == QM_OK, "any bytes decode");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* Under this name, it can be the first shard of two. */
    const char *name = "model-00001-of-00002.gguf";
    const char *second = size > 4 ? memmem(data + 4, size - 4, "GGUF", 4) : NULL;
    const size_t first_bytes = second ? (size_t)(second - (const char *)data) : size;
    fuzz_write(name, (qm_string){(const char *)data, first_bytes});
    fuzz_write("model-00002-of-00002.gguf",
               (qm_string){(const char *)data + first_bytes, size - first_bytes});

    qm_gguf *file = NULL;
    if (qm_gguf_open(fuzz_path_of(name).text, &file) != QM_OK) {
        return 0;
    }
    for (size_t i = 0; i < qm_gguf_entry_count(file); i++) {
        read_entry(file, qm_gguf_entry_at(file, i));
    }
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        read_tensor(file, qm_gguf_tensor_at(file, i));
    }
    fuzz_use_tokenizer(file, (qm_string){TEXT, sizeof TEXT - 1});
    fuzz_use_model(file);
    qm_gguf_close(file);
    qm_gguf_close(fuzz_quantize(fuzz_path_of(name).text, "q4_k_m"));
    return 0;
}
