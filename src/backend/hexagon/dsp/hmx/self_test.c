/* The product that HMX must get exactly right before the device opens. */
#include "backend/hexagon/dsp/dsp.h"
#include "format/half.h"

enum { TEST_SIDE = 64, TEST_DEPTH = QM_HVX_CHUNK, TEST_ELEMENTS = TEST_SIDE * TEST_DEPTH };

static qm_status compare(const float *a, const float *b, const float *out) {
    for (size_t i = 0; i < TEST_SIDE * TEST_SIDE; i += 7) {
        float wanted = 0;
        for (size_t k = 0; k < TEST_DEPTH; k++) {
            wanted += a[i / TEST_SIDE * TEST_DEPTH + k] * b[k * TEST_SIDE + i % TEST_SIDE];
        }
        if (out[i] != wanted) {
            return QM_FAIL(QM_ERR_DEVICE,
                           "HMX fails its self-test, with the bits 0x%x for %d at row %zu, column "
                           "%zu: unset QMILL_HMX, and please report this",
                           qm_float_bits(out[i]), (int)wanted, i / TEST_SIDE, i % TEST_SIDE);
        }
    }
    return QM_OK;
}

/* The numbers are small, so that halves hold every sum exactly. */
qm_status qm_hmx_test_itself(void) {
    _Alignas(QM_HVX_BYTES) float operands[2 * TEST_ELEMENTS];
    _Alignas(QM_HVX_BYTES) float out[TEST_SIDE * TEST_SIDE] = {0};
    uint32_t random = 1;
    for (size_t i = 0; i < QM_COUNT(operands); i++) {
        random = random * 1664525 + 1013904223;
        operands[i] = (float)((int32_t)random >> 30);
    }
    qm_hmx_dot(operands, operands + TEST_ELEMENTS, out, out, TEST_SIDE, TEST_SIDE, TEST_DEPTH);
    QM_TRY(qm_hmx_status());
    return compare(operands, operands + TEST_ELEMENTS, out);
}
