#include "cli/bench/cublas.h"

#include "backend/gpu/drivers/library.h"
#include "backend/gpu/gpu.h"
#include "base/environment.h"
#include "base/random.h"
#include "format/half.h"

#include <stdlib.h>

/* From library_types.h and cublas_api.h. */
enum { OP_N = 0, OP_T = 1, REAL_F16 = 2, COMPUTE_F32 = 68, DEFAULT_ALGORITHM = -1 };

struct cli_cublas {
    struct {
        int (*create)(void **handle);
        int (*destroy)(void *handle);
        int (*gemm)(void *handle, int a_op, int b_op, int m, int n, int k, const void *alpha,
                    const void *a, int a_type, int a_pitch, const void *b, int b_type, int b_pitch,
                    const void *beta, void *c, int c_type, int c_pitch, int compute, int algorithm);
        int (*read)(int count, int bytes, const void *from, int from_step, void *to, int to_step);
    } api;
    void *handle;
    size_t rows;
    size_t depth;
    size_t matrices;
    qm_buffer *weights;
    qm_buffer *x;
    qm_buffer *out;
};

static qm_status check(int result, const char *call) {
    return result == 0 ? QM_OK : QM_FAIL(QM_ERR_DEVICE, "%s fails with error %d", call, result);
}

/* `copies` of one random run. Zeros would multiply faster than real data. */
static qm_status make_halves(qm_device *device, size_t count, size_t copies, qm_buffer **buffer) {
    uint16_t *halves = malloc(count * sizeof *halves);
    if (halves == NULL) {
        return qm_out_of_memory();
    }
    uint64_t random = count;
    for (size_t i = 0; i < count; i++) {
        halves[i] = qm_float_to_half(qm_random_signed(&random));
    }
    qm_status status = qm_buffer_create(device, copies * count * sizeof *halves, buffer);
    for (size_t i = 0; status == QM_OK && i < copies; i++) {
        status =
            qm_buffer_write(*buffer, i * count * sizeof *halves, halves, count * sizeof *halves);
    }
    free(halves);
    return status;
}

/* cuBLAS works on the primary context of device 0, which is also ours unless QMILL_GPU is set. */
static qm_status start(cli_cublas *c, qm_device *device, size_t tokens) {
    static const char *const files[] = {"libcublas.so.13", "/usr/local/cuda/lib64/libcublas.so.13",
                                        "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so.12",
                                        NULL};
    static const char *const symbols[] = {"cublasCreate_v2", "cublasDestroy_v2", "cublasGemmEx",
                                          "cublasGetVector", NULL};
    if (device->backend != &qm_cuda_backend) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "it runs only on the device 'cuda'");
    }
    if (qm_variable_or("QMILL_GPU", NULL) != NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "choose the GPU with CUDA_VISIBLE_DEVICES instead");
    }
    QM_TRY(qm_library_bind(files, symbols, &c->api));
    QM_TRY(make_halves(device, c->rows * c->depth, c->matrices, &c->weights));
    QM_TRY(make_halves(device, tokens * c->depth, 1, &c->x));
    QM_TRY(qm_buffer_create(device, tokens * c->rows * sizeof(uint16_t), &c->out));
    return check(c->api.create(&c->handle), "cublasCreate");
}

qm_status cli_cublas_open(qm_device *device, size_t rows, size_t depth, size_t tokens,
                          size_t matrices, cli_cublas **cublas) {
    cli_cublas *made = malloc(sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    *made = (cli_cublas){.rows = rows, .depth = depth, .matrices = matrices};
    const qm_status status = start(made, device, tokens);
    if (status != QM_OK) {
        cli_cublas_close(made);
        return status;
    }
    *cublas = made;
    return QM_OK;
}

void cli_cublas_close(cli_cublas *cublas) {
    if (cublas == NULL) {
        return;
    }
    if (cublas->handle != NULL) {
        cublas->api.destroy(cublas->handle);
    }
    qm_buffer_release(cublas->weights);
    qm_buffer_release(cublas->x);
    qm_buffer_release(cublas->out);
    free(cublas);
}

qm_status cli_cublas_run(cli_cublas *cublas, size_t tokens, size_t count) {
    const int rows = (int)cublas->rows;
    const int depth = (int)cublas->depth;
    for (size_t i = 0; i < count; i++) {
        const uint16_t *matrix = (const uint16_t *)cublas->weights->owner +
                                 i % cublas->matrices * cublas->rows * cublas->depth;
        QM_TRY(check(cublas->api.gemm(cublas->handle, OP_T, OP_N, rows, (int)tokens, depth,
                                      &(float){1}, matrix, REAL_F16, depth, cublas->x->owner,
                                      REAL_F16, depth, &(float){0}, cublas->out->owner, REAL_F16,
                                      rows, COMPUTE_F32, DEFAULT_ALGORITHM),
                     "cublasGemmEx"));
    }
    uint16_t first = 0;
    return check(cublas->api.read(1, sizeof first, cublas->out->owner, 1, &first, 1),
                 "cublasGetVector");
}
