/* The size of each kernel's `local_memory`. A program fails to compile if this is wrong. */
#include "backend/gpu/macros.h"
#include "backend/gpu/recipe.h"

#include <qmill/op.h>

enum { QUAD_BYTES = 16, VISIBLE_BYTES = 12 };

/* For each thread, float attention keeps eight sums, their total weight and a peak. */
enum { ATTENTION_THREAD_FLOATS = 10 };

/* A piece has 8 words of codes. Each of its groups adds a word for its scale, and two for an
 * offset. The pitch is odd: see kernels/tiles.cl. */
size_t qm_gpu_tile_pitch(const qm_gpu_recipe *recipe) {
    size_t piece_words = 8;
    if (recipe->body == QM_GPU_GEMM) {
        const qm_format *format = qm_format_of(recipe->type);
        piece_words += qm_gpu_groups_in_piece(format) * (qm_format_has_offset(format) ? 3 : 1);
    }
    return qm_div_up(recipe->shape.step_pieces * piece_words, 4) | 1;
}

static size_t tiled_attention_bytes(const qm_gpu_shape *shape) {
    const size_t head = (size_t)shape->step_pieces * QM_GPU_PIECE;
    const size_t quads = shape->tokens * (head / 4 + 1) + shape->rows * (head / 8 + 1) +
                         (head + shape->tokens) * (shape->rows / 8 + 1);
    return quads * QUAD_BYTES + (size_t)shape->tokens * VISIBLE_BYTES;
}

size_t qm_gpu_local_bytes(const qm_gpu_recipe *recipe) {
    const qm_gpu_shape *shape = &recipe->shape;
    switch (recipe->body) {
    case QM_GPU_GEMV:
        return sizeof(float) * shape->threads * shape->tokens;
    case QM_GPU_GEMM:
    case QM_GPU_HALF_GEMM:
        return qm_gpu_tile_pitch(recipe) * QUAD_BYTES * (shape->rows + shape->tokens) *
               shape->buffers;
    case QM_GPU_ATTENTION:
        return sizeof(float) * (shape->tokens * (QM_MAX_HEAD_SIZE + shape->threads) +
                                ATTENTION_THREAD_FLOATS * shape->threads);
    case QM_GPU_TILED_ATTENTION:
        return tiled_attention_bytes(shape);
    case QM_GPU_FLOAT_PRODUCT:
    case QM_GPU_RMS_NORM:
    case QM_GPU_ROUND_TO_F16:
    case QM_GPU_ROUND_TO_BF16:
    case QM_GPU_INTEGER_PEAK:
        return sizeof(float) * shape->threads;
    default:
        return 0;
    }
}
