#include "backend/hexagon/dsp/qurt/qurt.h"

/* The release makes the descriptor, and all earlier stores, visible to the engine. */
static void dma_link(qm_dma_descriptor *tail, qm_dma_descriptor *next) {
    __asm__ volatile("release(%1):at\ndmlink(%0, %1)" : : "r"(tail), "r"(next) : "memory");
}

static void dma_poll(void) {
    uint32_t status = 0;
    __asm__ volatile("%0 = dmpoll" : "=r"(status) : : "memory");
}

/* The timer runs at 19.2 MHz. */
static uint64_t nanoseconds(void) {
    uint64_t ticks = 0;
    __asm__ volatile("%0 = c31:30" : "=r"(ticks));
    return ticks * 625 / 12;
}

static uint64_t not_counted(void) {
    return 0;
}

/* LLVM cannot assemble HMX's instructions, so they are given as words, with their registers. */
static void hmx_clear(void) {
    __asm__ volatile(".word 0xA6E0C013");
}

static void hmx_load_scales(const void *scales) {
    register const void *r0 __asm__("r0") = scales;
    __asm__ volatile(".word 0x9200C3FE" : : "r"(r0) : "memory");
}

static void hmx_multiply(const void *activations, const void *weights, uint32_t range) {
    register const void *r0 __asm__("r0") = activations;
    register uint32_t r1 __asm__("r1") = range;
    register const void *r2 __asm__("r2") = weights;
    register uint32_t r3 __asm__("r3") = range;
    __asm__ volatile(".word 0x920041E2, 0x9202E3EF"
                     :
                     : "r"(r0), "r"(r1), "r"(r2), "r"(r3)
                     : "memory");
}

static void hmx_store(void *tile) {
    register void *r0 __asm__("r0") = tile;
    register uint32_t r1 __asm__("r1") = 0;
    __asm__ volatile(".word 0xA6E0E104" : : "r"(r0), "r"(r1) : "memory");
}

volatile qm_hardware qmill_hardware = {
    dma_link,  dma_poll,        nanoseconds,  not_counted, not_counted,
    hmx_clear, hmx_load_scales, hmx_multiply, hmx_store,
};

uint64_t qm_platform_nanoseconds(void) {
    return qmill_hardware.nanoseconds();
}

uint64_t qm_port_packets(void) {
    return qmill_hardware.packets();
}

/* Nothing on the DSP changes the mode that a thread starts with. */
uint64_t qm_platform_enter_float_mode(void) {
    return 0;
}

void qm_platform_restore_float_mode(uint64_t mode) {
    (void)mode;
}
