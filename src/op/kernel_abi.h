/* What a compiled kernel and the runtime know of each other. The compiler copies this file into
 * every kernel, so it includes nothing of ours. Released kernels must keep running, so a field is
 * only ever added at the end of qm_instance. */
#ifndef QM_OP_KERNEL_ABI_H
#define QM_OP_KERNEL_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No text of a kernel's own can pass for it, since the compiler spells control characters out. */
#define QM_MANIFEST_MARK "\001qmill kernel 1"
#define QM_KERNEL_ENTRY "qm_kernel_entry"

enum { QM_MAX_PARAMETERS = 60 };

/* Tiles are common to the members of a team, or each one's own. */
enum { QM_COMMON_TILES, QM_OWN_TILES, QM_ARENAS };

typedef struct qm_kernel_needs {
    uint32_t tile_bytes[QM_ARENAS];
    uint32_t uses_scratch; /* otherwise every tile lies in ordinary memory */
    uint32_t takes_team;   /* several workers can run one instance together */
} qm_kernel_needs;

/* The host finds this in the shared object by its mark, so it runs no code to learn what the code
 * needs. Strings follow it: the kernel's name, then the text of each print, then of each loop. */
typedef struct qm_manifest {
    char mark[sizeof QM_MANIFEST_MARK];
    char target[16];
    uint64_t pointers; /* a bit for each parameter that is one */
    uint64_t written;  /* and for each that the kernel is seen to write through */
    qm_kernel_needs needs;
    uint32_t parameters;
    uint32_t prints;
    uint32_t loops;
    uint32_t string_bytes;
} qm_manifest;

/* A tile lies at its offset in scratch if it fits there, and otherwise at that offset in memory. */
typedef struct qm_arena {
    uintptr_t scratch;
    uintptr_t memory;
    size_t scratch_bytes;
} qm_arena;

typedef struct qm_parameter {
    uint64_t value;  /* an address, an integer, or the bits of a double */
    uintptr_t begin; /* of a pointer's buffer */
    uintptr_t end;
    bool nontemporal; /* what is written there would not stay in the caches */
} qm_parameter;

typedef enum qm_print_style {
    QM_PRINT_NOTHING,
    QM_PRINT_SIGNED,
    QM_PRINT_UNSIGNED,
    QM_PRINT_HEX,
    QM_PRINT_REAL,
} qm_print_style;

/* One worker's view of one instance of the kernel: the argument of its task. */
typedef struct qm_instance qm_instance;
struct qm_instance {
    uint32_t id[3];
    uint32_t grid[3];
    uint32_t member;
    uint32_t members; /* 1 unless a team runs the instance */
    qm_arena arenas[QM_ARENAS];
    struct qm_worker *worker;
    struct qm_journal *journal;

    /* The kernel returns at once after a barrier that gives false, and after `fail`. */
    bool (*barrier)(const qm_instance *k);
    void (*fail)(const qm_instance *k, const char *place, const char *message);
    uint32_t (*copy)(const qm_instance *k, void *to, const void *from, size_t bytes);
    void (*wait)(struct qm_worker *worker, uint32_t ticket);
    void (*print)(const qm_instance *k, uint32_t print, int32_t index, qm_print_style style,
                  uint64_t value);
    uint64_t (*clock)(void);
    void (*time)(const qm_instance *k, uint32_t loop, uint64_t start);

    qm_parameter parameters[QM_MAX_PARAMETERS];

    /* Whether to return at once, as the launch has failed or was cancelled. */
    bool (*is_stopped)(const qm_instance *k);
};

#endif
