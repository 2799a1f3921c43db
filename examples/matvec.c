/* Multiplies one tensor of a GGUF by a vector of ones, and prints how the product was tiled.
 *
 *     matvec model.gguf blk.0.ffn_up.weight */
#include <qmill/matmul.h>

#include <stdio.h>
#include <stdlib.h>

static void require(bool success, const char *complaint) {
    if (!success) {
        fprintf(stderr, "matvec: %s\n", complaint ? complaint : qm_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    qm_gguf *file = NULL;
    qm_device *cpu = NULL;
    require(argc == 3, "usage: matvec FILE TENSOR");
    require(qm_gguf_open(argv[1], &file) == QM_OK, NULL);
    require(qm_device_open("cpu", NULL, &cpu) == QM_OK, NULL);
    const qm_gguf_tensor *w = qm_gguf_find_tensor(file, argv[2]);
    require(w != NULL, "the file has no such tensor");

    const size_t depth = w->shape[0];
    const size_t rows = w->shape[1];
    float *x = calloc(depth + rows + 1, sizeof *x);
    require(x != NULL, "out of memory");
    float *y = x + depth;
    for (size_t i = 0; i < depth; i++) {
        x[i] = 1;
    }
    const qm_product product = {sizeof product, w->type, w->data, x, y, rows, depth, .tokens = 1};
    qm_plan plan = {.size = sizeof plan};
    require(qm_matmul(cpu, &product) == QM_OK, NULL);
    require(qm_matmul_explain(cpu, &product, &plan) == QM_OK, NULL);

    printf("y[0]            %g\n", y[0]);
    printf("kernel          %s\n", plan.kernel);
    printf("tile            %u rows x %u columns\n", plan.tile.rows, plan.tile.depth);
    printf("blocks per row  %zu\n", plan.blocks_per_row);
    printf("working set     %zu bytes\n", plan.working_set_bytes);
    printf("bytes           %llu\n", (unsigned long long)plan.bytes);
    printf("operations      %llu\n", (unsigned long long)plan.operations);
    printf("intensity       %.2f operations per byte\n", plan.intensity);
    free(x);
    qm_device_close(cpu);
    qm_gguf_close(file);
    return 0;
}
