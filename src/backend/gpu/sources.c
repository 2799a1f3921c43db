/* Puts a program's text together: settings as macros, then files from kernels/. */
#include "backend/gpu/macros.h"
#include "backend/gpu/recipe.h"
#include "op/activations.h"

#include <qmill/op.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From cmake/gpu.cmake. */
extern const unsigned char qm_opencl_source[], qm_cuda_source[], qm_hip_source[], qm_types_source[],
    qm_operands_source[], qm_arguments_source[], qm_common_source[], qm_launch_source[],
    qm_blocks_source[], qm_batches_source[], qm_fragments_source[], qm_gemv_source[],
    qm_gemm_source[], qm_float_product_source[], qm_get_rows_source[], qm_attention_source[],
    qm_quantize_source[], qm_grouping_source[], qm_rms_norm_source[], qm_elements_source[],
    qm_gate_source[], qm_recurrences_source[], qm_peaks_source[];

#define NAME_PREFIX "qmill_"

enum { MOST_FILES = 4, PREFETCHED_BYTES = 32 << 10 };

typedef struct body_source {
    const char *kernel_name; /* the prefix, then the function's name */
    uint32_t threads;
    const unsigned char *files[MOST_FILES];
} body_source;

static const body_source bodies[QM_GPU_BODIES] = {
    [QM_GPU_GEMV] = {NAME_PREFIX "gemv", 0, {qm_blocks_source, qm_batches_source, qm_gemv_source}},
    [QM_GPU_GEMM] = {NAME_PREFIX "gemm",
                     0,
                     {qm_blocks_source, qm_batches_source, qm_fragments_source, qm_gemm_source}},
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
    [QM_GPU_SWIGLU] = {NAME_PREFIX "swiglu", 256, {qm_quantize_source, qm_gate_source}},
    [QM_GPU_GATE] = {NAME_PREFIX "gate", 256, {qm_quantize_source, qm_gate_source}},
    [QM_GPU_CONVOLVE] = {NAME_PREFIX "convolve", 64, {qm_recurrences_source}},
    [QM_GPU_DELTA_RULE] = {NAME_PREFIX "delta_rule", 64, {qm_recurrences_source}},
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

qm_gpu_recipe qm_gpu_recipe_for(qm_gpu_body which, uint32_t subgroup) {
    const bool uses_subgroups = which == QM_GPU_RMS_NORM || which == QM_GPU_FLOAT_PRODUCT;
    return (qm_gpu_recipe){
        .body = which,
        .subgroup = uses_subgroups ? subgroup : 0,
        .shape.threads = bodies[which].threads,
    };
}

const char *qm_gpu_kernel_name(const qm_gpu_recipe *recipe) {
    return bodies[recipe->body].kernel_name;
}

/* The size of each kernel's `local_memory`. A program fails to compile if this is wrong. */
size_t qm_gpu_local_bytes(const qm_gpu_recipe *recipe) {
    const qm_gpu_shape *shape = &recipe->shape;
    switch (recipe->body) {
    case QM_GPU_GEMV:
        return sizeof(float) * shape->threads * shape->tokens;
    case QM_GPU_GEMM: {
        const size_t groups = qm_gpu_groups_in_piece(qm_format_of(recipe->type));
        const size_t piece = QM_GPU_PIECE + 2 * sizeof(float) * groups;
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

static void define_shape(FILE *text, const qm_gpu_shape *shape) {
    qm_gpu_define(text, "THREADS", shape->threads);
    qm_gpu_define(text, "ROWS", shape->rows);
    qm_gpu_define(text, "TOKENS", shape->tokens);
    qm_gpu_define(text, "STEP_PIECES", shape->step_pieces);
    qm_gpu_define(text, "CREW_ROWS", shape->crew_rows);
    qm_gpu_define(text, "CREW_TOKENS", shape->crew_tokens);
    qm_gpu_define(text, "RESIDENT_GROUPS", shape->resident_groups);
}

static void define_settings(FILE *text, const qm_gpu_recipe *recipe) {
    const char *name = qm_gpu_kernel_name(recipe);
    fprintf(text, "#define KERNEL_NAME %s\n#define KERNEL_BODY %s\n", name,
            name + strlen(NAME_PREFIX));
    define_shape(text, &recipe->shape);
    qm_gpu_define(text, "LOCAL_BYTES", qm_gpu_local_bytes(recipe));
    qm_gpu_define(text, "ALIGNMENT", recipe->alignment);
    qm_gpu_define(text, "ROUNDS",
                  recipe->body == QM_GPU_READ_PEAK ? QM_GPU_READ_ROUNDS : QM_GPU_ARITHMETIC_ROUNDS);
    qm_gpu_define_floats(text, "LEAST_ACTIVATION", &(float){QM_LEAST_ACTIVATION}, 1);
    if (recipe->subgroup != 0) {
        qm_gpu_define(text, "SUBGROUP", recipe->subgroup);
    }
    const unsigned char *const *files = bodies[recipe->body].files;
    if (files[0] == qm_blocks_source) {
        qm_gpu_define_format(text, qm_format_of(recipe->type));
        qm_gpu_define(text, "LANES", recipe->lanes);
    }
    if (files[0] == qm_quantize_source && files[1] != NULL) {
        qm_gpu_define(text, "CAN_QUANTIZE_OUTPUT", 1);
    }
    if (qm_gpu_is_integer_product(recipe)) {
        qm_gpu_define(text, "IS_INTEGER_PRODUCT", 1);
        qm_gpu_define(text, "PREFETCHED_BYTES", PREFETCHED_BYTES);
    } else if (recipe->body == QM_GPU_ROTATE_AND_QUANTIZE) {
        qm_gpu_define_rotation(text);
    } else if (recipe->body == QM_GPU_ATTENTION) {
        qm_gpu_define(text, "QUERIES", recipe->shape.tokens);
        qm_gpu_define(text, "MAX_HEAD_SIZE", QM_MAX_HEAD_SIZE);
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
        append(text, bodies[recipe->body].files[i]);
    }
    append(text, qm_launch_source);
    const bool complete = ferror(text) == 0;
    if (fclose(text) != 0 || !complete) {
        free(*source);
        return qm_out_of_memory();
    }
    return QM_OK;
}
