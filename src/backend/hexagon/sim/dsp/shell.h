/* The emulated DSP's firmware: a program for qemu-hexagon that loads a skel, and gives it only what
 * dsp/qurt/imports.h lists. */
#ifndef QM_BACKEND_HEXAGON_SIM_DSP_SHELL_H
#define QM_BACKEND_HEXAGON_SIM_DSP_SHELL_H

#include "backend/hexagon/dsp/qurt/hardware.h"
#include "backend/hexagon/dsp/qurt/imports.h"
#include "backend/hexagon/sim/dsp/linux.h"
#include "backend/hexagon/sim/wire.h"
#include "base/common.h"

#include <qmill/task.h>

#include <stdatomic.h>

enum { QM_SHELL_PAGE = 64 << 10 }; /* QEMU's page size for Hexagon */

/* main.c. A question gives a descriptor, which the caller closes, or -1. */
extern qm_sim_machine qm_shell_machine;
int qm_shell_ask(qm_sim_question question);

/* Ends the DSP for a mistake that silicon would punish, perhaps in silence. */
_Noreturn void qm_shell_fault(const char *mistake);

/* memory.c. The first two give whole pages with a guard page on either side, or NULL. */
uint8_t *qm_shell_pages(size_t bytes, int access);
uint8_t *qm_shell_map_file(int file, size_t bytes, bool is_shared);
void qm_shell_free_pages(uint8_t *pages, size_t bytes);

/* resources.c */
bool qm_shell_in_vtcm(const void *memory, uint64_t bytes);
uint64_t qm_shell_vtcm_touched(void);
bool qm_shell_has_hmx(unsigned context);

/* hmx.c */
void qm_shell_hmx_clear(void);
void qm_shell_hmx_load_scales(const void *from);
void qm_shell_hmx_multiply(const void *activations, const void *weights, uint32_t range);
void qm_shell_hmx_store(void *tile);

/* loader.c: as dlopenbuf(), but as strict as a device. */
void *qm_shell_load_skel(const void *object, size_t bytes);

/* dma.c */
void qm_shell_dma_link(qm_dma_descriptor *tail, qm_dma_descriptor *next);
void qm_shell_dma_poll(void);

/* threads.c */
uint64_t qm_shell_nanoseconds(void);
uint64_t qm_shell_packets(void);

/* QEMU counts each thread's packets in control register 20, which the assembler cannot name. */
static inline uint32_t qm_shell_packet_counter(void) {
    register uint32_t r0 __asm__("r0");
    __asm__ volatile(".word 0x6a14c000" : "=r"(r0));
    return r0;
}

/* The counter's value at the last count, plus the packets spent on emulation since then. */
extern _Thread_local uint32_t qm_shell_packets_passed;

#endif
