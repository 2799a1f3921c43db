/* Hands a format's layout to kernels/blocks.cl, as macros. */
#include "backend/gpu/macros.h"
#include "backend/gpu/recipe.h"
#include "format/rotation.h"

#include <string.h>

size_t qm_gpu_groups_in_piece(const qm_format *format) {
    return qm_div_up(QM_GPU_PIECE, qm_format_group_size(format));
}

void qm_gpu_define_rotation(FILE *text) {
    uint32_t negative = 0;
    for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
        negative |= (uint32_t)(qm_rotation_signs[i] < 0) << i;
    }
    fprintf(text, "#define ROTATION_SIGNS 0x%XU\n", negative);
    qm_gpu_define_floats(text, "ROTATION_NORM", &(float){QM_ROTATION_NORM}, 1);
}

static void define_field(FILE *text, const char *name, qm_field field) {
    fprintf(text, "#define %s_LOW %u, %u, %u\n", name, field.low.at, field.low.width,
            field.low.run);
    fprintf(text, "#define %s_HIGH %u, %u, %u\n", name, field.high.at, field.high.width,
            field.high.run);
    fprintf(text, "#define %s_BIAS %u\n", name, field.bias);
}

static void define_codebook(FILE *text, const qm_format *format) {
    uint32_t words[4];
    memcpy(words, format->codebook->bytes, sizeof words);
    fprintf(text, "#define CODEBOOK 0x%XU, 0x%XU, 0x%XU, 0x%XU\n", words[0], words[1], words[2],
            words[3]);
    if (format->codebook->floats != NULL) {
        qm_gpu_define_floats(text, "FLOAT_LEVELS", format->codebook->floats,
                             qm_field_values(format->codes));
    }
}

static void define_series(FILE *text, const char *name, qm_series series) {
    fprintf(text, "#define LATTICE_%s %u, %u, %u, %u, %u\n", name, series.at, series.width,
            (unsigned)qm_max(series.run, 1), series.step, series.stride);
    fprintf(text, "#define LATTICE_%s_WIDTH %u\n", name, series.width);
}

static void define_lattice(FILE *text, const qm_lattice *lattice) {
    fputs("#define LATTICE_POINTS ", text);
    for (size_t i = 0; i < qm_lattice_point_count(lattice); i++) {
        fprintf(text, "%u,", lattice->points[i]);
    }
    fputc('\n', text);
    qm_gpu_define(text, "POINT_SIZE", lattice->point_size);
    qm_gpu_define_floats(text, "LATTICE_UNIT", &lattice->unit, 1);
    define_series(text, "LOW", lattice->low);
    define_series(text, "HIGH", lattice->high);
    define_series(text, "FLIPS", lattice->flips);
    define_series(text, "MULTIPLIERS", lattice->multipliers);
    define_series(text, "SCALE", lattice->scale);
}

void qm_gpu_define_format(FILE *text, const qm_format *format) {
    qm_gpu_define(text, "BLOCK_SIZE", format->block_size);
    qm_gpu_define(text, "BLOCK_BYTES", format->block_bytes);
    if (format->block_size == 1) {
        qm_gpu_define(text, "IS_BFLOAT", format->type == QM_TYPE_BF16);
        return;
    }
    qm_gpu_define(text, "GROUPS", qm_gpu_groups_in_piece(format));
    qm_gpu_define(text, "SCALE_AT", format->scale_at);
    qm_gpu_define(text, "HAS_OFFSET", qm_format_has_offset(format));
    qm_gpu_define(text, "EXPONENT_SCALE", format->scale_kind == QM_SCALE_EXPONENT);
    qm_gpu_define(text, "E4M3_SCALE", format->scale_kind == QM_SCALE_E4M3);
    qm_gpu_define(text, "BASE_THREE", format->base_three);
    define_field(text, "MULTIPLIERS", format->multipliers);
    define_field(text, "CODES", format->codes);
    qm_gpu_define_floats(text, "LEVEL_UNIT", &(float){qm_format_level_unit(format)}, 1);
    if (format->codebook != NULL) {
        define_codebook(text, format);
    }
    if (format->lattice != NULL) {
        define_lattice(text, format->lattice);
    }
    if (format->rotated) {
        qm_gpu_define_rotation(text);
    }
}
