/* Puts a program's text together: settings as macros, then files from kernels/. */
#include "backend/gpu/architectures.h"
#include "backend/gpu/macros.h"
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
    qm_gate_source[], qm_recurrences_source[], qm_peaks_source[], qm_plain_source[],
    qm_nvidia_source[], qm_amd_source[], qm_nvidia_instructions_source[],
    qm_amd_instructions_source[], qm_modelled_instructions_source[], qm_tiles_source[],
    qm_byte_tiles_source[], qm_half_tiles_source[], qm_halves_source[], qm_splits_source[],
    qm_attention_tasks_source[], qm_tiled_attention_source[], qm_merge_attention_source[];

#define NAME_PREFIX "qmill_"

enum { MOST_FILES = 6, PREFETCHED_BYTES = 32 << 10 };

typedef struct body_source {
    const char *kernel_name; /* the prefix, then the function's name */
    const unsigned char *files[MOST_FILES];
    uint32_t threads; /* 0 where a tile says */
    bool uses_fragments;
} body_source;

typedef struct unit_source {
    const char *macro;
    const unsigned char *fragments;
    const unsigned char *instructions;
    qm_gpu_dialect dialect; /* in any other, the instructions are modelled */
    uint32_t lane_words;
} unit_source;

static const unit_source units[] = {
    [QM_GPU_NO_UNIT] = {"UNIT_NONE", qm_plain_source},
    [QM_GPU_MMA] = {"UNIT_MMA", qm_nvidia_source, qm_nvidia_instructions_source, QM_GPU_CUDA},
    [QM_GPU_RDNA3] = {"UNIT_RDNA3", qm_amd_source, qm_amd_instructions_source, QM_GPU_HIP, 4},
    [QM_GPU_RDNA4] = {"UNIT_RDNA4", qm_amd_source, qm_amd_instructions_source, QM_GPU_HIP, 2},
    [QM_GPU_CDNA] = {"UNIT_CDNA", qm_amd_source, qm_amd_instructions_source, QM_GPU_HIP, 1},
};

static const body_source bodies[QM_GPU_BODIES] = {
    [QM_GPU_GEMV] = {NAME_PREFIX "gemv", {qm_blocks_source, qm_batches_source, qm_gemv_source}, 0},
    [QM_GPU_GEMM] = {NAME_PREFIX "gemm",
                     {qm_blocks_source, qm_batches_source, qm_splits_source, qm_tiles_source,
                      qm_byte_tiles_source, qm_gemm_source},
                     0,
                     true},
    [QM_GPU_HALF_GEMM] = {NAME_PREFIX "gemm",
                          {qm_blocks_source, qm_batches_source, qm_splits_source, qm_tiles_source,
                           qm_half_tiles_source, qm_gemm_source},
                          0,
                          true},
    [QM_GPU_FLOAT_PRODUCT] = {NAME_PREFIX "float_product",
                              {qm_blocks_source, qm_batches_source, qm_float_product_source},
                              128},
    [QM_GPU_GET_ROWS] = {NAME_PREFIX "get_rows", {qm_blocks_source, qm_get_rows_source}, 64},
    [QM_GPU_ATTENTION] = {NAME_PREFIX "attention",
                          {qm_attention_tasks_source, qm_attention_source},
                          QM_GPU_CHUNK},
    [QM_GPU_TILED_ATTENTION] = {NAME_PREFIX "tiled_attention",
                                {qm_attention_tasks_source, qm_tiled_attention_source},
                                0,
                                true},
    [QM_GPU_MERGE_ATTENTION] = {NAME_PREFIX "merge_attention",
                                {qm_quantize_source, qm_attention_tasks_source,
                                 qm_merge_attention_source},
                                128},
    [QM_GPU_QUANTIZE] = {NAME_PREFIX "quantize", {qm_quantize_source}, 32},
    [QM_GPU_ROTATE_AND_QUANTIZE] = {NAME_PREFIX "quantize", {qm_quantize_source}, 32},
    [QM_GPU_ROUND_TO_F16] = {NAME_PREFIX "round_to_halves", {qm_halves_source}, 128},
    [QM_GPU_ROUND_TO_BF16] = {NAME_PREFIX "round_to_halves", {qm_halves_source}, 128},
    [QM_GPU_ADD_SPLITS] = {NAME_PREFIX "add_splits", {qm_splits_source}, 256},
    [QM_GPU_GROUP_BY_EXPERT] = {NAME_PREFIX "group_by_expert", {qm_grouping_source}, 256},
    [QM_GPU_RMS_NORM] = {NAME_PREFIX "rms_norm", {qm_quantize_source, qm_rms_norm_source}, 256},
    [QM_GPU_SET_ROWS] = {NAME_PREFIX "set_rows", {qm_elements_source}, 256},
    [QM_GPU_ROPE] = {NAME_PREFIX "rope", {qm_elements_source}, 256},
    [QM_GPU_SWIGLU] = {NAME_PREFIX "swiglu", {qm_quantize_source, qm_gate_source}, 256},
    [QM_GPU_GATE] = {NAME_PREFIX "gate", {qm_quantize_source, qm_gate_source}, 256},
    [QM_GPU_CONVOLVE] = {NAME_PREFIX "convolve", {qm_recurrences_source}, 64},
    [QM_GPU_DELTA_RULE] = {NAME_PREFIX "delta_rule", {qm_recurrences_source}, 64},
    [QM_GPU_ADD] = {NAME_PREFIX "add", {qm_elements_source}, 256},
    [QM_GPU_ROUTE] = {NAME_PREFIX "route", {qm_elements_source}, 64},
    [QM_GPU_MIX_EXPERTS] = {NAME_PREFIX "mix_experts", {qm_elements_source}, 128},
    [QM_GPU_COPY] = {NAME_PREFIX "copy", {qm_elements_source}, 256},
    [QM_GPU_FILE_FAULT] = {NAME_PREFIX "file_fault", {qm_elements_source}, 1},
    [QM_GPU_READ_PEAK] = {NAME_PREFIX "read_peak", {qm_peaks_source}, 256, true},
    [QM_GPU_FLOAT_PEAK] = {NAME_PREFIX "float_peak", {qm_peaks_source}, 256, true},
    [QM_GPU_INTEGER_PEAK] = {NAME_PREFIX "integer_peak", {qm_peaks_source}, 256, true},
};

qm_gpu_recipe qm_gpu_recipe_for(qm_gpu_body which, const qm_gpu_arch *arch) {
    const bool uses_subgroups = which == QM_GPU_RMS_NORM || which == QM_GPU_FLOAT_PRODUCT;
    return (qm_gpu_recipe){
        .body = which,
        .subgroup = uses_subgroups ? arch->subgroup : 0,
        .unit = bodies[which].uses_fragments ? arch->unit : QM_GPU_NO_UNIT,
        .shape.threads = bodies[which].threads,
    };
}

const char *qm_gpu_kernel_name(const qm_gpu_recipe *recipe) {
    return bodies[recipe->body].kernel_name;
}

static void define_shape(FILE *text, const qm_gpu_shape *shape) {
    qm_gpu_define(text, "THREADS", shape->threads);
    qm_gpu_define(text, "ROWS", shape->rows);
    qm_gpu_define(text, "TOKENS", shape->tokens);
    qm_gpu_define(text, "STEP_PIECES", shape->step_pieces);
    qm_gpu_define(text, "CREW_ROWS", shape->crew_rows);
    qm_gpu_define(text, "CREW_TOKENS", shape->crew_tokens);
    qm_gpu_define(text, "RESIDENT_GROUPS", shape->resident_groups);
    qm_gpu_define(text, "BUFFERS", shape->buffers);
}

static bool is_modelled(const qm_gpu_recipe *recipe, qm_gpu_dialect dialect) {
    return recipe->unit != QM_GPU_NO_UNIT && units[recipe->unit].dialect != dialect;
}

static void define_unit(FILE *text, const qm_gpu_recipe *recipe, qm_gpu_dialect dialect) {
    qm_gpu_define(text, units[recipe->unit].macro, 1);
    qm_gpu_define(text, "HAS_MATRIX_UNIT", recipe->unit != QM_GPU_NO_UNIT);
    qm_gpu_define(text, "IS_MODELLED", is_modelled(recipe, dialect));
    qm_gpu_define(text, "CREW", qm_gpu_crew(recipe->unit));
    qm_gpu_define(text, "LANE_WORDS", units[recipe->unit].lane_words);
}

/* A kernel that comes after quantize.cl can round its output for the product that follows. */
static bool can_quantize_output(const body_source *body) {
    return body->files[0] == qm_quantize_source && body->files[1] != NULL;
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
    if (can_quantize_output(&bodies[recipe->body])) {
        qm_gpu_define(text, "CAN_QUANTIZE_OUTPUT", 1);
    }
    if (qm_gpu_is_integer_product(recipe)) {
        qm_gpu_define(text, "IS_INTEGER_PRODUCT", 1);
        qm_gpu_define(text, "PREFETCHED_BYTES", PREFETCHED_BYTES);
    } else if (recipe->body == QM_GPU_ROTATE_AND_QUANTIZE) {
        qm_gpu_define_rotation(text);
    } else if (recipe->body == QM_GPU_ATTENTION) {
        qm_gpu_define(text, "MAX_HEAD_SIZE", QM_MAX_HEAD_SIZE);
    } else if (files[0] == qm_halves_source) {
        qm_gpu_define(text, "IS_BFLOAT", recipe->body == QM_GPU_ROUND_TO_BF16);
    }
    if (qm_gpu_is_tiled_product(recipe)) {
        qm_gpu_define(text, "PITCH", qm_gpu_tile_pitch(recipe));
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
    define_unit(text, recipe, dialect);
    append(text, preludes[dialect]);
    append(text, qm_types_source);
    append(text, qm_operands_source);
    append(text, qm_arguments_source);
    append(text, qm_common_source);
    if (bodies[recipe->body].uses_fragments) {
        const unit_source *unit = &units[recipe->unit];
        append(text, qm_fragments_source);
        append(text,
               is_modelled(recipe, dialect) ? qm_modelled_instructions_source : unit->instructions);
        append(text, unit->fragments);
    }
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
