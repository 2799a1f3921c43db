/* A Hugging Face folder, packed as fuzz_unpack() takes it: through quantizing to running it. */
#include "fuzz.h"
#include "model_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_unpack(data, size);
    qm_gguf *file = fuzz_quantize(fuzz_folder(), size % 2 == 0 ? "f32" : "q4_k_m");
    if (file != NULL) {
        fuzz_use_tokenizer(file, (qm_string){"a ab", 4});
        fuzz_use_model(file);
        qm_gguf_close(file);
    }
    return 0;
}
