/* The few instructions that QEMU cannot execute, and what only it can count. The skel exports this
 * table as `qmill_hardware`, and the emulator replaces it. That is all that differs on a device. */
#ifndef QM_BACKEND_HEXAGON_DSP_QURT_HARDWARE_H
#define QM_BACKEND_HEXAGON_DSP_QURT_HARDWARE_H

#include <stdint.h>

/* Bits of a descriptor's `control`, above a length or a stride of 24 bits. */
enum {
    QM_DMA_LENGTH = 0xFFFFFF,
    QM_DMA_2D = 1 << 24,
    QM_DMA_TO_BYPASSES_CACHE = 1 << 28,
    QM_DMA_FROM_BYPASSES_CACHE = 1 << 29
};
#define QM_DMA_DONE 0x80000000U

/* The kinds of two-dimensional descriptor, before v75 and from then on. */
enum { QM_DMA_NARROW = 0, QM_DMA_WIDE = 9 };

typedef struct qm_dma_descriptor {
    _Alignas(64) struct qm_dma_descriptor *next;
    volatile uint32_t control;
    const uint8_t *from;
    uint8_t *to;
    uint32_t kind;
    uint32_t sizes;
    uint32_t strides;
    uint32_t offsets;
} qm_dma_descriptor;

typedef struct qm_hardware {
    /* Appends to this thread's chain of copies, and starts the engine if it has stopped. */
    void (*dma_link)(qm_dma_descriptor *tail, qm_dma_descriptor *next);
    void (*dma_poll)(void);
    uint64_t (*nanoseconds)(void);
    uint64_t (*packets)(void);
    uint64_t (*vtcm_touched)(void);

    /* HMX has one accumulator. A `range` is the bytes of each operand's tiles, less one. */
    void (*hmx_clear)(void);
    void (*hmx_load_scales)(const void *scales);
    void (*hmx_multiply)(const void *activations, const void *weights, uint32_t range);
    void (*hmx_store)(void *tile);
} qm_hardware;

#endif
