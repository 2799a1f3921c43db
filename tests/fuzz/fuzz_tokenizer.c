/* A folder's tokenizer files, packed as fuzz_unpack() takes them, or a GGUF's tokenizer: through
 * import to encoding the start of the input. */
#include "base/common.h"
#include "fuzz.h"
#include "model/import/tokenizer.h"
#include "model_files.h"

enum { VOCAB_SIZE = 40, TEXT_BYTES = 96 };

/* Leaves a GGUF that the input holds as it is, if there is nothing to import. */
static void import(void) {
    qm_gguf_writer *writer = NULL;
    fuzz_require(qm_gguf_writer_open(fuzz_path_of("vocab.gguf").text, &writer) == QM_OK,
                 "the output opens");
    if (qm_import_tokenizer(fuzz_folder(), NULL, VOCAB_SIZE, &(qm_warnings){0}, writer) == QM_OK) {
        fuzz_require(qm_gguf_writer_finish(writer) == QM_OK, "an import can be written");
    }
    qm_gguf_writer_close(writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_unpack(data, size);
    import();
    qm_gguf *file = NULL;
    if (qm_gguf_open(fuzz_path_of("vocab.gguf").text, &file) == QM_OK) {
        fuzz_use_tokenizer(file, (qm_string){(const char *)data, qm_min(size, TEXT_BYTES)});
        qm_gguf_close(file);
    }
    return 0;
}
