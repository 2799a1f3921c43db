/* What the targets for model files share: files in a scratch folder, and the use of a GGUF. */
#ifndef QM_TESTS_FUZZ_MODEL_FILES_H
#define QM_TESTS_FUZZ_MODEL_FILES_H

#include <qmill/device.h>

#define FUZZ_OUTPUT "out.gguf"

/* Aborts, with the promise and the last error, unless it holds. */
void fuzz_require(bool holds, const char *promise);

/* A CPU of one thread, which stays open. */
qm_device *fuzz_device(void);

/* The scratch folder, which is in memory where that is possible. */
const char *fuzz_folder(void);

typedef struct fuzz_path {
    char text[96];
} fuzz_path;

fuzz_path fuzz_path_of(const char *name);

void fuzz_write(const char *name, qm_string contents);

/* Empties the folder, and fills it from an input in which a line "==> NAME" starts each file.
 * A safetensors file may be given as its JSON, a zero byte and its data, so that a change to the
 * JSON need not come with a change to its length. */
void fuzz_unpack(const uint8_t *data, size_t size);

/* Quantizes to FUZZ_OUTPUT, and checks that a whole file comes of it or none. NULL for none. */
qm_gguf *fuzz_quantize(const char *source, const char *mix);

/* Each goes as far as the file allows. */
void fuzz_use_tokenizer(const qm_gguf *file, qm_string text);
void fuzz_use_model(const qm_gguf *file);

#endif
