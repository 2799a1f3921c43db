/* An importance matrix in either format, through to encoding a row with each of its entries. */
#include "fuzz.h"
#include "model/calibrate/importance_file.h"
#include "model_files.h"

#include <qmill/encoder.h>

enum { COLUMNS = 32 };

static void encode_with(const float *squares) {
    const qm_input_moments moments = {sizeof moments, COLUMNS, squares};
    const float values[COLUMNS] = {1, -2, 0.25F};
    uint8_t block[sizeof values];
    qm_matrix_encoder *encoder = NULL;
    fuzz_require(qm_matrix_encoder_create(fuzz_device(), QM_TYPE_Q4_1, &moments, &encoder) ==
                         QM_OK &&
                     qm_matrix_encoder_run(encoder, values, 1, block) == QM_OK,
                 "sums that were accepted can weigh a row");
    qm_matrix_encoder_release(encoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_write("importance", (qm_string){(const char *)data, size});
    qm_inputs_list list = {0};
    const qm_status status = qm_importance_read(fuzz_path_of("importance").text, &list);
    for (size_t i = 0; status == QM_OK && i < list.count; i++) {
        if (list.items[i].columns >= COLUMNS) {
            encode_with(list.items[i].sums);
        }
    }
    qm_inputs_clear(&list);
    return 0;
}
