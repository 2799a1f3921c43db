/* What the files of the port to QuRT share. */
#ifndef QM_BACKEND_HEXAGON_DSP_QURT_QURT_H
#define QM_BACKEND_HEXAGON_DSP_QURT_QURT_H

#include "backend/hexagon/dsp/port.h"
#include "backend/hexagon/dsp/qurt/hardware.h"
#include "backend/hexagon/dsp/qurt/imports.h"

/* hardware.c. The emulator changes it after loading. */
extern __attribute__((visibility("default"))) volatile qm_hardware qmill_hardware;

/* threads.c. FastRPC's own threads have no error text, and so must not call qm_fail(). */
bool qm_threads_open(void);
void qm_threads_close(void);
bool qm_thread_start(void (*run)(void *), void *argument, qm_thread **thread);

/* skel.c: has the server call qm_vtcm_release() once it is idle. */
void qm_skel_ask_for_vtcm(void);

/* resources.c */
bool qm_vtcm_contains(const void *memory);
unsigned qm_vtcm_context(void);
void qm_vtcm_release(void);

/* modules.c */
void qm_modules_unload(void);

#endif
