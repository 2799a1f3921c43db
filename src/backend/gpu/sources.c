/* Puts a program's text together: settings as macros, then files from kernels/. */
#include "backend/gpu/recipe.h"
#include "format/format.h"
#include "format/layouts.h"
#include "format/turbo.h"
#include "op/activations.h"

#include <qmill/op.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From cmake/gpu.cmake. */
extern const unsigned char qm_opencl_source[], qm_cuda_source[], qm_hip_source[], qm_types_source[],
    qm_operands_source[], qm_arguments_source[], qm_common_source[], qm_entry_source[],
    qm_blocks_source[], qm_batches_source[], qm_fragments_source[], qm_vector_product_source[],
    qm_tile_product_source[], qm_float_product_source[], qm_get_rows_source[],
    qm_attention_source[], qm_quantize_source[], qm_grouping_source[], qm_rms_norm_source[],
    qm_elements_source[], qm_peaks_source[];

#define NAME_PREFIX "qmill_"

enum { MOST_FILES = 4, PREFETCHED_BYTES = 32 << 10 };

typedef struct entry {
    const char *kernel_name; /* the prefix, then the function's name */
    uint32_t threads;
    const unsigned char *files[MOST_FILES];
} entry;

static const entry entries[QM_GPU_ENTRIES] = {
    [QM_GPU_VECTOR_PRODUCT] = {NAME_PREFIX "vector_product",
                               0,
                               {qm_blocks_source, qm_batches_source, qm_vector_product_source}},
    [QM_GPU_TILE_PRODUCT] = {NAME_PREFIX "tile_product",
                             0,
                             {qm_blocks_source, qm_batches_source, qm_fragments_source,
                              qm_tile_product_source}},
    [QM_GPU_FLOAT_PRODUCT] = {NAME_PREFIX "float_product",
                              128,
                              {qm_blocks_source, qm_batches_source, qm_float_product_source}},
    [QM_GPU_GET_ROWS] = {NAME_PREFIX "get_rows", 64, {qm_blocks_source, qm_get_rows_source}},
    [QM_GPU_ATTENTION] = {NAME_PREFIX "attention", 128, {qm_attention_source}},
    [QM_GPU_MERGE_ATTENTION] = {NAME_PREFIX "merge_attention",
                                128,
                                {qm_quantize_source, qm_attention_source}},
    [QM_GPU_QUANTIZE] = {NAME_PREFIX "quantize", 32, {qm_quantize_source}},
    [QM_GPU_ROTATE_AND_QUANTIZE] = {NAME_PREFIX "quantize", 32, {qm_quantize_source}},
    [QM_GPU_GROUP_BY_EXPERT] = {NAME_PREFIX "group_by_expert", 256, {qm_grouping_source}},
    [QM_GPU_RMS_NORM] = {NAME_PREFIX "rms_norm", 256, {qm_quantize_source, qm_rms_norm_source}},
    [QM_GPU_SET_ROWS] = {NAME_PREFIX "set_rows", 256, {qm_elements_source}},
    [QM_GPU_ROPE] = {NAME_PREFIX "rope", 256, {qm_elements_source}},
    [QM_GPU_SWIGLU] = {NAME_PREFIX "swiglu", 256, {qm_quantize_source, qm_elements_source}},
    [QM_GPU_ADD] = {NAME_PREFIX "add", 256, {qm_elements_source}},
    [QM_GPU_ROUTE] = {NAME_PREFIX "route", 64, {qm_elements_source}},
    [QM_GPU_MIX_EXPERTS] = {NAME_PREFIX "mix_experts", 128, {qm_elements_source}},
    [QM_GPU_COPY] = {NAME_PREFIX "copy", 256, {qm_elements_source}},
    [QM_GPU_FILE_FAULT] = {NAME_PREFIX "file_fault", 1, {qm_elements_source}},
    [QM_GPU_READ_PEAK] = {NAME_PREFIX "read_peak", 256, {qm_fragments_source, qm_peaks_source}},
    [QM_GPU_FLOAT_PEAK] = {NAME_PREFIX "float_peak", 256, {qm_fragments_source, qm_peaks_source}},
    [QM_GPU_INTEGER_PEAK] = {NAME_PREFIX "integer_peak",
                             256,
                             {qm_fragments_source, qm_peaks_source}},
};

qm_gpu_recipe qm_gpu_recipe_for(qm_gpu_entry which, uint32_t subgroup) {
    const bool uses_subgroups = which == QM_GPU_RMS_NORM || which == QM_GPU_FLOAT_PRODUCT;
    return (qm_gpu_recipe){
        .entry = which,
        .subgroup = uses_subgroups ? subgroup : 0,
        .shape.threads = entries[which].threads,
    };
}

const char *qm_gpu_kernel_name(const qm_gpu_recipe *recipe) {
    return entries[recipe->entry].kernel_name;
}

/* TurboQuant as a layout: its second scale stands where an offset would. */
static qm_layout layout_of(qm_type type) {
    if (!qm_gpu_is_turbo(type)) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only block types come here */
        return *qm_layout_of(type);
    }
    return (qm_layout){
        .size = QM_TURBO_SIZE,
        .bytes = (uint8_t)qm_turbo_block_bytes(type),
        .groups = 2,
        .codes.low = {QM_TURBO_CODES_AT, (uint8_t)qm_turbo_width(type), 1},
        .codebook = type == QM_TYPE_TQ3_1S ? qm_tq3_bytes : qm_tq4_bytes,
    };
}

static uint32_t groups_in_piece(qm_type type) {
    const qm_layout layout = layout_of(type);
    return (uint32_t)layout.groups * QM_GPU_PIECE / layout.size;
}

/* The size of each kernel's `local_memory`. A program fails to compile if this is wrong. */
size_t qm_gpu_local_bytes(const qm_gpu_recipe *recipe) {
    const qm_gpu_shape *shape = &recipe->shape;
    switch (recipe->entry) {
    case QM_GPU_VECTOR_PRODUCT:
        return sizeof(float) * shape->threads * shape->tokens;
    case QM_GPU_TILE_PRODUCT: {
        const size_t piece = QM_GPU_PIECE + 2 * sizeof(float) * groups_in_piece(recipe->type);
        return (shape->rows + shape->tokens) * (shape->step_pieces * piece + 16);
    }
    case QM_GPU_ATTENTION:
        return sizeof(float) *
               (shape->tokens * (QM_MAX_HEAD_SIZE + shape->threads) + 10 * shape->threads);
    case QM_GPU_FLOAT_PRODUCT:
    case QM_GPU_RMS_NORM:
        return sizeof(float) * shape->threads;
    case QM_GPU_INTEGER_PEAK:
        return 16 * QM_GPU_PIECE;
    default:
        return 0;
    }
}

static void define(FILE *text, const char *name, size_t value) {
    fprintf(text, "#define %s %zu\n", name, value);
}

/* As an integer and a power of two, since printf's decimal point depends on the locale. */
static void print_float(FILE *text, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    fprintf(text, "%s0x%Xp%dF", bits >> 31 ? "-" : "", (bits & 0x7FFFFF) | 0x800000,
            (int)(bits >> 23 & 255) - 150);
}

static void define_floats(FILE *text, const char *name, const float *values, size_t count) {
    fprintf(text, "#define %s ", name);
    for (size_t i = 0; i < count; i++) {
        print_float(text, values[i]);
        fputs(i + 1 < count ? ", " : "\n", text);
    }
}

static void define_field(FILE *text, const char *name, qm_field field) {
    fprintf(text, "#define %s_LOW %u, %u, %u\n", name, field.low.at, field.low.width,
            field.low.run);
    fprintf(text, "#define %s_HIGH %u, %u, %u\n", name, field.high.at, field.high.width,
            field.high.run);
    fprintf(text, "#define %s_BIAS %u\n", name, field.bias);
}

static void define_rotation(FILE *text) {
    uint32_t negative = 0;
    for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
        negative |= (uint32_t)(qm_turbo_signs[i] < 0) << i;
    }
    fprintf(text, "#define TURBO_SIGNS 0x%XU\n", negative);
    define_floats(text, "TURBO_NORM", &(float){QM_TURBO_NORM}, 1);
}

static void define_blocks(FILE *text, qm_type type) {
    const qm_layout layout = layout_of(type);
    define(text, "GROUPS", groups_in_piece(type));
    define(text, "SCALE_AT", layout.scale_at);
    define(text, "HAS_OFFSET", qm_layout_has_offset(&layout));
    define(text, "EXPONENT_SCALE", layout.exponent_scale);
    define_field(text, "MULTIPLIERS", layout.multipliers);
    define_field(text, "CODES", layout.codes);
    if (layout.codebook != NULL) {
        uint32_t words[4];
        memcpy(words, layout.codebook, sizeof words);
        fprintf(text, "#define CODEBOOK 0x%XU, 0x%XU, 0x%XU, 0x%XU\n", words[0], words[1], words[2],
                words[3]);
    }
    float unit = 1;
    if (qm_gpu_is_turbo(type)) {
        unit = type == QM_TYPE_TQ3_1S ? QM_TQ3_UNIT : QM_TQ4_UNIT;
        define_rotation(text);
        define_floats(text, "TURBO_LEVELS", qm_turbo_codebook(type), 1U << qm_turbo_width(type));
    }
    define_floats(text, "LEVEL_UNIT", &unit, 1);
}

static void define_weights(FILE *text, const qm_gpu_recipe *recipe) {
    const qm_format *format = qm_format_of(recipe->type);
    define(text, "BLOCK_SIZE", format->block_size);
    define(text, "BLOCK_BYTES", format->block_bytes);
    define(text, "LANES", recipe->lanes);
    if (format->block_size > 1) {
        define_blocks(text, recipe->type);
    } else {
        define(text, "IS_BFLOAT", recipe->type == QM_TYPE_BF16);
    }
}

static void define_shape(FILE *text, const qm_gpu_shape *shape) {
    define(text, "THREADS", shape->threads);
    define(text, "ROWS", shape->rows);
    define(text, "TOKENS", shape->tokens);
    define(text, "STEP_PIECES", shape->step_pieces);
    define(text, "CREW_ROWS", shape->crew_rows);
    define(text, "CREW_TOKENS", shape->crew_tokens);
    define(text, "RESIDENT_GROUPS", shape->resident_groups);
}

static void define_settings(FILE *text, const qm_gpu_recipe *recipe) {
    const char *name = qm_gpu_kernel_name(recipe);
    fprintf(text, "#define KERNEL_NAME %s\n#define ENTRY %s\n", name, name + strlen(NAME_PREFIX));
    define_shape(text, &recipe->shape);
    define(text, "LOCAL_BYTES", qm_gpu_local_bytes(recipe));
    define(text, "ALIGNMENT", recipe->alignment);
    define(text, "ROUNDS",
           recipe->entry == QM_GPU_READ_PEAK ? QM_GPU_READ_ROUNDS : QM_GPU_ARITHMETIC_ROUNDS);
    define_floats(text, "LEAST_ACTIVATION", &(float){QM_LEAST_ACTIVATION}, 1);
    if (recipe->subgroup != 0) {
        define(text, "SUBGROUP", recipe->subgroup);
    }
    const unsigned char *const *files = entries[recipe->entry].files;
    if (files[0] == qm_blocks_source) {
        define_weights(text, recipe);
    }
    if (files[0] == qm_quantize_source && files[1] != NULL) {
        define(text, "CAN_QUANTIZE_OUTPUT", 1);
    }
    if (qm_gpu_is_integer_product(recipe)) {
        define(text, "IS_INTEGER_PRODUCT", 1);
        define(text, "PREFETCHED_BYTES", PREFETCHED_BYTES);
    } else if (recipe->entry == QM_GPU_ROTATE_AND_QUANTIZE) {
        define_rotation(text);
    } else if (recipe->entry == QM_GPU_ATTENTION) {
        define(text, "QUERIES", recipe->shape.tokens);
        define(text, "MAX_HEAD_SIZE", QM_MAX_HEAD_SIZE);
    }
}

static void append(FILE *text, const unsigned char *file) {
    if (file != NULL) {
        fputs((const char *)file, text);
    }
}

qm_status qm_gpu_source(const qm_gpu_recipe *recipe, qm_gpu_dialect dialect, char **source) {
    static const unsigned char *const preludes[] = {[QM_GPU_OPENCL] = qm_opencl_source,
                                                    [QM_GPU_CUDA] = qm_cuda_source,
                                                    [QM_GPU_HIP] = qm_hip_source};
    size_t length = 0;
    FILE *text = open_memstream(source, &length);
    if (text == NULL) {
        return qm_out_of_memory();
    }
    define_settings(text, recipe);
    append(text, preludes[dialect]);
    append(text, qm_types_source);
    append(text, qm_operands_source);
    append(text, qm_arguments_source);
    append(text, qm_common_source);
    for (size_t i = 0; i < MOST_FILES; i++) {
        append(text, entries[recipe->entry].files[i]);
    }
    append(text, qm_entry_source);
    const bool complete = ferror(text) == 0;
    if (fclose(text) != 0 || !complete) {
        free(*source);
        return qm_out_of_memory();
    }
    return QM_OK;
}
