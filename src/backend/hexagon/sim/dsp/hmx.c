/* A model of the four HMX instructions that the skel uses, from what others have published of them.
 * It sums exactly, in fixed point: QEMU is slow at floats, and the unit's own rounding is unknown.
 */
#include "backend/hexagon/sim/dsp/shell.h"
#include "format/half.h"

enum { SIDE = 32, TILE_BYTES = 2 * SIDE * SIDE, MOST_TILES = 32, SCALES_BYTES = 256, NOBODY = -1 };

static atomic_int owner = NOBODY;
static int64_t sums[SIDE][SIDE]; /* in Q48 */
static float scales[SIDE];
static float biases[SIDE];

int compute_resource_hmx_lock(unsigned context) {
    if (!qm_shell_has_hmx(context)) {
        qm_shell_fault("the skel locks HMX without having powered and acquired it");
    }
    if (atomic_exchange(&owner, (int)qurt_thread_get_id()) != NOBODY) {
        qm_shell_fault("two threads lock HMX at once");
    }
    __builtin_memset(sums, 0x55, sizeof sums);
    __builtin_memset(scales, 0xFF, sizeof scales);
    return 0;
}

static void require_lock(void) {
    if (atomic_load(&owner) != (int)qurt_thread_get_id()) {
        qm_shell_fault("a thread uses HMX without its lock");
    }
}

int compute_resource_hmx_unlock(unsigned context) {
    (void)context;
    require_lock();
    atomic_store(&owner, NOBODY);
    return 0;
}

static void require_operand(const void *memory, size_t bytes, size_t alignment) {
    require_lock();
    if ((uintptr_t)memory % alignment != 0 || !qm_shell_in_vtcm(memory, bytes)) {
        qm_shell_fault("an operand of HMX is not aligned, or not in VTCM");
    }
}

static size_t index_in_tile(size_t row, size_t column) {
    return row / 2 * 2 * SIDE + 2 * column + row % 2;
}

void qm_shell_hmx_clear(void) {
    require_lock();
    __builtin_memset(sums, 0, sizeof sums);
}

void qm_shell_hmx_load_scales(const void *from) {
    require_operand(from, SCALES_BYTES, SCALES_BYTES);
    const uint16_t *halves = from;
    for (size_t column = 0; column < SIDE; column++) {
        scales[column] = qm_half_to_float(halves[2 * column]);
        biases[column] = qm_half_to_float(halves[2 * column + 1]);
    }
}

static int32_t q24_of(uint16_t half) {
    const int32_t field = (int32_t)qm_max(half >> 10 & 31, 1) - 1;
    if (field > 20) {
        qm_shell_fault("the model of HMX takes only halves below 128");
    }
    const int32_t magnitude = ((half & 0x7FFF) - (field << 10)) << field;
    return half >> 15 ? -magnitude : magnitude;
}

/* These two are not inlined, so that their packets can be told apart. */
__attribute__((noinline)) static void add_tile(const uint16_t *activations,
                                               const uint16_t *weights) {
    int32_t left[SIDE][SIDE];
    int32_t right[SIDE][SIDE];
    for (size_t i = 0; i < SIDE * SIDE; i++) {
        left[i / SIDE][i % SIDE] = q24_of(activations[index_in_tile(i / SIDE, i % SIDE)]);
        right[i % SIDE][i / SIDE] = q24_of(weights[index_in_tile(i / SIDE, i % SIDE)]);
    }
    for (size_t i = 0; i < SIDE * SIDE; i++) {
        int64_t sum = 0;
#pragma clang loop unroll(full)
        for (size_t k = 0; k < SIDE; k++) {
            sum += (int64_t)left[i / SIDE][k] * right[i % SIDE][k];
        }
        sums[i / SIDE][i % SIDE] += sum;
    }
}

__attribute__((noinline)) static void write_tile(uint16_t *tile) {
    for (size_t row = 0; row < SIDE; row++) {
        for (size_t column = 0; column < SIDE; column++) {
            tile[index_in_tile(row, column)] = qm_float_to_half(
                (float)sums[row][column] * 0x1p-48F * scales[column] + biases[column]);
        }
    }
}

void qm_shell_hmx_multiply(const void *activations, const void *weights, uint32_t range) {
    const uint32_t before = qm_shell_packet_counter();
    if ((range + 1) % TILE_BYTES != 0 || range >= MOST_TILES * TILE_BYTES) {
        qm_shell_fault("the range of an HMX product is not that of 1 to 32 tiles");
    }
    require_operand(activations, range + 1, TILE_BYTES);
    require_operand(weights, range + 1, TILE_BYTES);
    for (size_t at = 0; 2 * at < range; at += SIDE * SIDE) {
        add_tile((const uint16_t *)activations + at, (const uint16_t *)weights + at);
    }
    qm_shell_packets_passed += qm_shell_packet_counter() - before;
}

void qm_shell_hmx_store(void *tile) {
    const uint32_t before = qm_shell_packet_counter();
    require_operand(tile, TILE_BYTES, TILE_BYTES);
    write_tile(tile);
    qm_shell_packets_passed += qm_shell_packet_counter() - before;
}
