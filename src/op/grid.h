/* A launch of a compiled kernel as plain data, and what the kernel leaves for the host. */
#ifndef QM_OP_GRID_H
#define QM_OP_GRID_H

#include "op/kernel_abi.h"

#include <stdatomic.h>

/* After the kernel's own, a launch has two more arguments. Either may have no buffer. */
enum { QM_GRID_WORKSPACE, QM_GRID_JOURNAL, QM_GRID_EXTRAS };
enum { QM_GRID_ARGUMENTS = QM_MAX_PARAMETERS + QM_GRID_EXTRAS, QM_NO_BUFFER = UINT8_MAX };

typedef struct qm_grid {
    uint32_t size[3];
    uint32_t parameters;
    qm_kernel_needs needs;
    uint32_t heeds_interrupt;
    uint64_t values[QM_GRID_ARGUMENTS]; /* with a buffer, an offset into it */
    uint8_t buffers[QM_GRID_ARGUMENTS];
} qm_grid;

/* Whether it is of no use to wake a second worker. */
static inline bool qm_grid_is_solo(const qm_grid *grid) {
    return !grid->needs.takes_team && (grid->size[0] | grid->size[1] | grid->size[2]) <= 1;
}

/* A worker's part of the workspace, which has the tiles that scratch cannot hold. */
static inline uint64_t qm_grid_workspace_bytes(const qm_kernel_needs *needs) {
    return (uint64_t)needs->tile_bytes[QM_COMMON_TILES] + needs->tile_bytes[QM_OWN_TILES];
}

static inline bool qm_grid_needs_workspace(const qm_kernel_needs *needs, size_t private_scratch,
                                           size_t shared_scratch) {
    const size_t room = private_scratch < shared_scratch ? private_scratch : shared_scratch;
    return qm_grid_workspace_bytes(needs) > (needs->uses_scratch ? room : 0);
}

enum { QM_JOURNAL_LOOPS = 4096, QM_JOURNAL_LINES = 1 << 16 };

typedef struct qm_loop_time {
    _Atomic uint64_t runs;
    _Atomic uint64_t nanoseconds;
} qm_loop_time;

typedef struct qm_printed {
    uint64_t value;
    uint32_t id[3];
    uint32_t print;
    int32_t index; /* of the element, or -1 for a scalar */
    uint32_t style;
} qm_printed;

typedef struct qm_journal {
    _Atomic uint64_t line_count; /* with those for which there was no room */
    qm_loop_time loops[QM_JOURNAL_LOOPS];
    qm_printed lines[QM_JOURNAL_LINES];
} qm_journal;

#endif
