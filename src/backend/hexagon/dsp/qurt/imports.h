/* All that the skel takes from the DSP's firmware. Each is weak, so that the skel loads without it
 * and can name what is missing. None is variadic or takes an enum, where compilers differ. */
#ifndef QM_BACKEND_HEXAGON_DSP_QURT_IMPORTS_H
#define QM_BACKEND_HEXAGON_DSP_QURT_IMPORTS_H

#include <stddef.h>
#include <stdint.h>

/* These three are larger than any firmware's. */
typedef struct qurt_signal {
    _Alignas(8) uint32_t words[16];
} qurt_signal;

typedef struct compute_resource_attr {
    _Alignas(8) uint8_t bytes[512];
} compute_resource_attr;

enum { QURT_LEAST_PRIORITY = 254 };

typedef struct qurt_thread_attr {
    char name[16];
    uint8_t partition;
    uint8_t affinity;
    uint16_t priority; /* 1 is the highest */
    uint8_t flags;
    uint8_t bus_priority;
    int16_t timetest_id;
    uint32_t stack_bytes;
    void *stack;
    uint32_t rest[8];
} qurt_thread_attr;

enum { HAP_POWER_CLOCK = 1, HAP_POWER_DCVS = 7, HAP_POWER_HMX = 13 };

typedef struct hap_power_request {
    _Alignas(8) uint32_t type;
    uint32_t padding;
    union {
        struct {
            uint8_t set;
            uint32_t mips_per_thread;
            uint32_t mips;
        } clock;
        struct {
            uint8_t enable;
            uint8_t option;
            uint8_t set_latency;
            int32_t latency_microseconds;
            uint8_t set_corners;
            uint32_t target_corner;
        } dcvs;
        uint8_t hmx_on;
        uint8_t room[248];
    };
} hap_power_request;

enum { QURT_FLUSH_AND_INVALIDATE_ALL = 4, QURT_DATA_CACHE = 1, HAP_READ_WRITE = 3 };

/* X(result, name, parameters) */
#define QM_QURT_IMPORTS(X)                                                                         \
    X(void *, malloc, (size_t))                                                                    \
    X(void, free, (void *))                                                                        \
    X(int, qurt_thread_create, (unsigned *id, qurt_thread_attr *, void (*run)(void *), void *))    \
    X(int, qurt_thread_join, (unsigned id, int *status))                                           \
    X(void, qurt_thread_exit, (int status))                                                        \
    X(unsigned, qurt_thread_get_id, (void))                                                        \
    X(int, qurt_thread_get_priority, (unsigned id))                                                \
    X(void, qurt_signal_init, (qurt_signal *))                                                     \
    X(void, qurt_signal_destroy, (qurt_signal *))                                                  \
    X(void, qurt_signal_set, (qurt_signal *, unsigned bits))                                       \
    X(void, qurt_signal_clear, (qurt_signal *, unsigned bits))                                     \
    X(unsigned, qurt_signal_wait, (qurt_signal *, unsigned bits, unsigned needs_all))              \
    X(int, qurt_hvx_get_units, (void))                                                             \
    X(int, qurt_mem_cache_clean, (uintptr_t address, size_t bytes, unsigned op, unsigned cache))   \
    X(int, HAP_power_set, (void *client, hap_power_request *))                                     \
    X(int, compute_resource_query_VTCM, (unsigned kind, unsigned *bytes, void *, void *, void *))  \
    X(int, compute_resource_attr_init, (compute_resource_attr *))                                  \
    X(int, compute_resource_attr_set_vtcm_param_v2,                                                \
      (compute_resource_attr *, unsigned bytes, unsigned least_page, unsigned least_bytes))        \
    X(int, compute_resource_attr_set_release_callback,                                             \
      (compute_resource_attr *, int (*asked)(unsigned context, void *), void *))                   \
    X(int, compute_resource_attr_get_vtcm_ptr_v2, (compute_resource_attr *, void **, unsigned *))  \
    X(unsigned, compute_resource_acquire, (compute_resource_attr *, unsigned microseconds))        \
    X(int, compute_resource_release, (unsigned context))

/* Only modules need the loader, and only HMX its lock. Firmware for v73 may have only the first way
 * to map. */
#define QM_QURT_OPTIONAL_IMPORTS(X)                                                                \
    X(void *, dlopenbuf, (const char *name, const void *object, int bytes, int flags))             \
    X(void *, dlsym, (void *library, const char *name))                                            \
    X(int, dlclose, (void *library))                                                               \
    X(const char *, dlerror, (void))                                                               \
    X(int, compute_resource_update_priority, (unsigned context, uint16_t priority))                \
    X(void *, HAP_mmap, (void *, size_t bytes, int access, int flags, int file, long offset))      \
    X(int, HAP_munmap, (void *, size_t bytes))                                                     \
    X(void *, HAP_mmap2, (void *, size_t bytes, int access, int flags, int file, long offset))     \
    X(int, HAP_munmap2, (void *, size_t bytes))                                                    \
    X(int, compute_resource_attr_set_hmx_param, (compute_resource_attr *, unsigned wanted))        \
    X(int, compute_resource_hmx_lock, (unsigned context))                                          \
    X(int, compute_resource_hmx_unlock, (unsigned context))

#define QM_QURT_DECLARE(result, name, parameters)                                                  \
    __attribute__((weak, visibility("default"))) result name parameters;

QM_QURT_IMPORTS(QM_QURT_DECLARE)
QM_QURT_OPTIONAL_IMPORTS(QM_QURT_DECLARE)

#endif
