/* Writes the text of every program that an architecture's table can launch, for offline compilers.
 *
 *     write_sources ARCH (opencl | cuda | hip) FOLDER
 *
 * A file is named for its entry, or for its kernel if it only serves other entries. */
#include "backend/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static qm_status write_source(const qm_gpu_recipe *recipe, qm_gpu_dialect dialect,
                              const char *folder, const char *name, const char *layout) {
    char path[4096];
    const size_t start = (size_t)snprintf(path, sizeof path, "%s/", folder);
    snprintf(path + start, sizeof path - start, "%s%s.cl", name, layout);
    for (char *slash = path + start; (slash = strchr(slash, '/')) != NULL;) {
        *slash = '-';
    }
    char *source = NULL;
    QM_TRY(qm_gpu_source(recipe, dialect, &source));
    FILE *file = fopen(path, "w");
    const bool written = file != NULL && fputs(source, file) >= 0;
    free(source);
    return file != NULL && fclose(file) == 0 && written
               ? QM_OK
               : QM_FAIL(QM_ERR_IO, "cannot write %s", path);
}

static qm_status write_all(const qm_device *device, qm_gpu_dialect dialect, const char *folder) {
    for (size_t i = 0; i < device->table.count; i++) {
        const qm_kernel *entry = &device->table.entries[i];
        const qm_gpu_kernel *kernel = entry->code;
        if (kernel == NULL || entry->op == QM_OP_MATMUL_ID) { /* which has matmul's programs */
            continue;
        }
        const char *name = strchr(entry->name, '/') + 1;
        const qm_gpu_recipe *any = &kernel->recipes[QM_GPU_ANY_LAYOUT];
        const qm_gpu_recipe *best = &kernel->recipes[QM_GPU_BEST_LAYOUT];
        QM_TRY(write_source(best, dialect, folder, name, ""));
        if (memcmp(any, best, sizeof *any) != 0) {
            QM_TRY(write_source(any, dialect, folder, name, "-plain"));
        }
    }
    for (qm_gpu_body body = QM_GPU_QUANTIZE; body < QM_GPU_BODIES; body++) {
        const qm_gpu_recipe recipe = qm_gpu_recipe_for(body, qm_gpu_of(device)->arch);
        const bool is_twin = body == QM_GPU_ROTATE_AND_QUANTIZE || body == QM_GPU_ROUND_TO_BF16;
        QM_TRY(write_source(&recipe, dialect, folder, strchr(qm_gpu_kernel_name(&recipe), '_') + 1,
                            is_twin ? "-twin" : ""));
    }
    return QM_OK;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: write_sources ARCH (opencl | cuda | hip) FOLDER\n", stderr);
        return 2;
    }
    qm_gpu_dialect dialect = strcmp(argv[2], "cuda") == 0 ? QM_GPU_CUDA : QM_GPU_OPENCL;
    dialect = strcmp(argv[2], "hip") == 0 ? QM_GPU_HIP : dialect;
    const qm_device_options options = {.size = sizeof options, .arch = argv[1]};
    qm_device *device = NULL;
    qm_status status = qm_device_create(&qm_absent_gpu_backend, &options, &device);
    if (status == QM_OK) {
        status = write_all(device, dialect, argv[3]);
    }
    qm_device_close(device);
    if (status != QM_OK) {
        fprintf(stderr, "write_sources: %s\n", qm_last_error());
    }
    return status != QM_OK;
}
