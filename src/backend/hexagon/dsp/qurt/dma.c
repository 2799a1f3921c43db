/* Copies into VTCM. Each thread has an engine, which follows a chain of descriptors in a ring. A
 * source outside VTCM is read through the cache, so it needs no flush. */
#include "backend/hexagon/dsp/qurt/qurt.h"

enum { RING = 32, IS_WIDE = __HEXAGON_ARCH__ >= 75 };

/* What a two-dimensional descriptor can hold. */
enum { MOST_BYTES = IS_WIDE ? QM_DMA_LENGTH : UINT16_MAX, MOST_ROWS = UINT16_MAX };

typedef struct engine {
    qm_dma_descriptor ring[RING];
    uint32_t linked; /* these two count descriptors */
    uint32_t done;
    uint32_t ticket;     /* the latest */
    uint32_t ends[RING]; /* by ticket: what `linked` was after that copy */
    uint64_t copies;
    uint64_t copies_ahead;
    uint64_t bytes;
} engine;

static engine engines[QM_DSP_MOST_WORKERS];

static void wait_until(engine *e, uint32_t done) {
    for (; (int32_t)(done - e->done) > 0; e->done++) {
        while (!(e->ring[e->done % RING].control & QM_DMA_DONE)) {
            qmill_hardware.dma_poll();
        }
    }
    atomic_signal_fence(memory_order_acquire);
}

/* The engine may still read the tail, so the ring never fills. */
static qm_dma_descriptor *next_descriptor(engine *e, const uint8_t *from, uint8_t *to) {
    wait_until(e, e->linked + 2 - RING);
    qm_dma_descriptor *d = &e->ring[e->linked % RING];
    d->next = NULL;
    d->from = from;
    d->to = to;
    return d;
}

static void link_descriptor(engine *e, uint32_t control) {
    qm_dma_descriptor *tail = &e->ring[(e->linked - 1) % RING];
    qm_dma_descriptor *d = &e->ring[e->linked++ % RING];
    if (tail->control == 0) { /* a chain starts from an empty descriptor */
        tail->control = QM_DMA_DONE;
    }
    d->control = control | QM_DMA_TO_BYPASSES_CACHE |
                 (qm_vtcm_contains(d->from) ? QM_DMA_FROM_BYPASSES_CACHE : 0);
    qmill_hardware.dma_link(tail, d);
}

static void copy_bytes(engine *e, const uint8_t *from, uint8_t *to, size_t bytes) {
    enum { PIECE = 1 << 23 };
    for (size_t at = 0; at < bytes; at += PIECE) {
        next_descriptor(e, from + at, to + at);
        link_descriptor(e, qm_min(PIECE, bytes - at));
    }
}

static void copy_rows(engine *e, const uint8_t *from, uint8_t *to, const qm_copy_2d *copy,
                      uint32_t rows) {
    qm_dma_descriptor *d = next_descriptor(e, from, to);
    d->kind = IS_WIDE ? QM_DMA_WIDE : QM_DMA_NARROW;
    d->sizes = copy->row_bytes | rows << (IS_WIDE ? 24 : 16);
    d->strides =
        IS_WIDE ? rows >> 8 | copy->from_stride << 8 : copy->from_stride | copy->to_stride << 16;
    link_descriptor(e, QM_DMA_2D | (IS_WIDE ? copy->to_stride : 0));
}

void qm_platform_copy_start(uint32_t worker, uint32_t ticket, const qm_copy_2d *copy) {
    engine *e = &engines[worker];
    e->copies++;
    e->copies_ahead += e->done != e->linked;
    e->bytes += (uint64_t)copy->rows * copy->row_bytes;
    const bool is_2d =
        copy->rows > 1 && (copy->row_bytes | copy->from_stride | copy->to_stride) <= MOST_BYTES;
    for (size_t row = 0; row < copy->rows; row += is_2d ? MOST_ROWS : 1) {
        const uint8_t *from = (const uint8_t *)copy->from + row * copy->from_stride;
        uint8_t *to = (uint8_t *)copy->to + row * copy->to_stride;
        if (is_2d) {
            copy_rows(e, from, to, copy, qm_min(MOST_ROWS, copy->rows - row));
        } else {
            copy_bytes(e, from, to, copy->row_bytes);
        }
    }
    e->ticket = ticket;
    e->ends[ticket % RING] = e->linked;
}

/* A copy that is too old to be remembered has left the ring, and so is done. */
void qm_platform_copy_wait(uint32_t worker, uint32_t ticket) {
    engine *e = &engines[worker];
    const int32_t age = (int32_t)(e->ticket - ticket);
    if (age < RING) {
        wait_until(e, age < 0 ? e->linked : e->ends[ticket % RING]);
    }
}

void qm_port_finish_copies(uint32_t worker) {
    wait_until(&engines[worker], engines[worker].linked);
}

void qm_port_count(uint64_t counters[QM_DSP_COUNTERS]) {
    for (const engine *e = engines; e < engines + QM_COUNT(engines); e++) {
        counters[QM_DSP_DMA_COPIES] += e->copies;
        counters[QM_DSP_DMA_COPIES_AHEAD] += e->copies_ahead;
        counters[QM_DSP_DMA_BYTES] += e->bytes;
    }
    counters[QM_DSP_VTCM_TOUCHED] += qmill_hardware.vtcm_touched();
}
