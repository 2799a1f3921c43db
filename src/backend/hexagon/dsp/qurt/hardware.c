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

volatile qm_hardware qmill_hardware = {dma_link, dma_poll, nanoseconds, not_counted, not_counted};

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
