/* The DMA engine. A copy poisons its destination when it is linked, and happens only at a poll. So
 * code that forgets to wait, or that still uses the destination, gets wrong results. */
#include "backend/hexagon/sim/dsp/shell.h"

/* All ones are NaN as floats. */
enum { POISON = 0xFF };

static _Thread_local qm_dma_descriptor *oldest; /* that is not done */
static _Thread_local qm_dma_descriptor *newest;

static void require(bool holds, const char *complaint) {
    if (!holds) {
        qm_shell_fault(complaint);
    }
}

static qm_copy_2d decode(const qm_dma_descriptor *d) {
    const uint32_t control = d->control;
    const uint32_t length = control & QM_DMA_LENGTH;
    const bool is_wide = qm_shell_machine.architecture >= 0x75;
    const uint32_t of_source = qm_shell_in_vtcm(d->from, 1) ? QM_DMA_FROM_BYPASSES_CACHE : 0;
    require((control & ~(QM_DMA_LENGTH | QM_DMA_2D)) == (QM_DMA_TO_BYPASSES_CACHE | of_source),
            "a DMA descriptor is done already, has unknown bits, or does not bypass the cache");
    if (!(control & QM_DMA_2D)) {
        return (qm_copy_2d){.to = d->to, .from = d->from, .row_bytes = length, .rows = 1};
    }
    require(d->kind == (is_wide ? QM_DMA_WIDE : QM_DMA_NARROW) && d->offsets == 0 &&
                (is_wide || length == 0),
            "a DMA descriptor has the layout of another architecture");
    return (qm_copy_2d){
        .to = d->to,
        .to_stride = is_wide ? length : d->strides >> 16,
        .from = d->from,
        .from_stride = is_wide ? d->strides >> 8 : d->strides & 0xFFFF,
        .row_bytes = d->sizes & (is_wide ? QM_DMA_LENGTH : 0xFFFF),
        .rows = is_wide ? d->sizes >> 24 | (d->strides & 0xFF) << 8 : d->sizes >> 16,
    };
}

/* QEMU stores a vector byte by byte, so emulation is several times faster by scalar words. These
 * return how many bytes they could do so. */
static size_t copy_words(volatile uint64_t *to, const uint64_t *from, size_t bytes) {
    const size_t words = ((uintptr_t)to | (uintptr_t)from) % sizeof *to ? 0 : bytes / sizeof *to;
#pragma clang loop unroll_count(8)
    for (size_t i = 0; i < words; i++) {
        to[i] = from[i];
    }
    return words * sizeof *to;
}

static size_t poison_words(volatile uint64_t *to, size_t bytes) {
    const size_t words = (uintptr_t)to % sizeof *to ? 0 : bytes / sizeof *to;
#pragma clang loop unroll_count(8)
    for (size_t i = 0; i < words; i++) {
        to[i] = POISON * (UINT64_MAX / 0xFF);
    }
    return words * sizeof *to;
}

/* Not inlined, so that their packets can be told apart. */
__attribute__((noinline)) static void link(qm_dma_descriptor *tail, qm_dma_descriptor *next) {
    require((uintptr_t)next % 16 == 0 && next->next == NULL && !qm_shell_in_vtcm(next, 1),
            "a DMA descriptor is misplaced, or does not end its chain");
    require(newest ? tail == newest : (tail->control & QM_DMA_DONE) != 0,
            "a DMA descriptor was not linked to the end of its thread's chain");
    const qm_copy_2d copy = decode(next);
    require(
        copy.rows > 0 && copy.row_bytes > 0 &&
            qm_shell_in_vtcm(copy.to, (uint64_t)(copy.rows - 1) * copy.to_stride + copy.row_bytes),
        "a DMA copy is empty, or does not land in VTCM that is held");
    tail->next = next;
    newest = next;
    oldest = oldest ? oldest : next;
    for (size_t row = 0; row < copy.rows; row++) {
        uint8_t *to = (uint8_t *)copy.to + row * copy.to_stride;
        const size_t done = poison_words((void *)to, copy.row_bytes);
        __builtin_memset(to + done, POISON, copy.row_bytes - done);
    }
}

__attribute__((noinline)) static void finish_oldest(void) {
    require(oldest != NULL, "a thread waits for DMA that is not under way");
    const qm_copy_2d copy = decode(oldest);
    for (size_t row = 0; row < copy.rows; row++) {
        uint8_t *to = (uint8_t *)copy.to + row * copy.to_stride;
        const uint8_t *from = (const uint8_t *)copy.from + row * copy.from_stride;
        const size_t done = copy_words((void *)to, (const void *)from, copy.row_bytes);
        __builtin_memcpy(to + done, from + done, copy.row_bytes - done);
    }
    oldest->control |= QM_DMA_DONE;
    oldest = oldest->next;
}

void qm_shell_dma_link(qm_dma_descriptor *tail, qm_dma_descriptor *next) {
    const uint32_t before = qm_shell_packet_counter();
    link(tail, next);
    qm_shell_packets_passed += qm_shell_packet_counter() - before;
}

void qm_shell_dma_poll(void) {
    const uint32_t before = qm_shell_packet_counter();
    finish_oldest();
    qm_shell_packets_passed += qm_shell_packet_counter() - before;
}
