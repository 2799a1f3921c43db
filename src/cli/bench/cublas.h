/* cuBLAS's f16 product, opened at run time, to compare with on a CUDA device. */
#ifndef QM_CLI_BENCH_CUBLAS_H
#define QM_CLI_BENCH_CUBLAS_H

#include <qmill/device.h>

typedef struct cli_cublas cli_cublas;

/* Makes random f16 operands: `matrices` of rows x depth, and activations for up to `tokens`. */
qm_status cli_cublas_open(qm_device *device, size_t rows, size_t depth, size_t tokens,
                          size_t matrices, cli_cublas **cublas);
void cli_cublas_close(cli_cublas *cublas);

/* Multiplies `count` times, by each matrix in turn, with float sums, and waits for the end. */
qm_status cli_cublas_run(cli_cublas *cublas, size_t tokens, size_t count);

#endif
