/* Devices, their memory, and views of it. */
#ifndef QMILL_DEVICE_H
#define QMILL_DEVICE_H

#include <qmill/gguf.h>

QM_BEGIN_DECLS

/* A device, and the buffers, programs, streams and events made from it, may be released in any
 * order and with work in flight. Any thread may use them. */
typedef struct qm_device qm_device;
typedef struct qm_buffer qm_buffer;

typedef void (*qm_log_fn)(const char *message, void *user);

/* In every options struct, set `size` to its sizeof and leave a field zero for its default. */
typedef struct qm_device_options {
    size_t size;
    uint32_t threads;     /* default: the cores that affinity and the cgroup quota allow */
    uint32_t queues;      /* hardware queues that share the threads out; default 1 */
    size_t scratch_bytes; /* caps each queue's scratchpad; changes tiling, never results */
    size_t l2_bytes;      /* the cache size that tiles are cut for; default: the CPU's */
    const char *isa;      /* caps the instruction set; default: $QMILL_ISA, or the best there is */
    const char *skip_kernels; /* parts of names, with commas; default: $QMILL_SKIP_KERNELS */
    bool no_repack; /* read weights in place, even when a packed copy would fit in memory */
    bool strict;    /* make a slow fallback an error, instead of a warning */
    qm_log_fn log;  /* receives warnings, on any thread; it must not use the device */
    void *log_user;
    const char *arch;         /* a GPU's table, such as "gfx1100"; default: the device's own */
    uint32_t timeout_seconds; /* a DSP that makes no progress for this long has hung; default 60 */
    uint32_t ordinal;         /* which of a driver's GPUs; default: $QMILL_GPU, or the first */
    const char *cpu_mask; /* in hexadecimal, as "0xF0": the CPUs for the threads; default: any */
} qm_device_options;

typedef struct qm_device_info {
    const char *name;
    const char *description;
    const char *isa;      /* the instruction set in use */
    const char *features; /* every instruction set that the hardware has, separated by spaces */
    uint32_t threads;
    uint32_t queues;
    size_t packing_bytes; /* weights beyond this many bytes are read in place */
    size_t l1_bytes;
    size_t l2_bytes;
    size_t scratch_bytes;       /* of one queue */
    size_t least_scratch_bytes; /* enough for any problem */
    size_t memory_bytes;        /* that its buffers can take in all; 0 if it uses the host's */
    bool same_bits;             /* a token's results do not depend on the other tokens in an op */
    uint32_t batch;             /* the tokens in a pass that suit it; 0 if it has no preference */
} qm_device_info;

/* The names that qm_device_open() knows, then NULL. */
QM_API const char *qm_device_name(size_t index);

/* A NULL name is "cpu", and NULL options are the defaults. */
QM_API qm_status qm_device_open(const char *name, const qm_device_options *options,
                                qm_device **device);
QM_API void qm_device_close(qm_device *device);
QM_API const qm_device_info *qm_device_get_info(const qm_device *device);

/* Device memory, filled with zeros. */
QM_API qm_status qm_buffer_create(qm_device *device, size_t bytes, qm_buffer **buffer);

/* The caller's memory as a buffer, with no copy. It must outlive the work that uses it. */
QM_API qm_status qm_buffer_wrap(qm_device *device, void *memory, size_t bytes, qm_buffer **buffer);
QM_API void qm_buffer_release(qm_buffer *buffer);

/* Immediate copies: they do not wait for work in flight. Weights read back as the bytes that they
 * were loaded from, and cannot be written. */
QM_API qm_status qm_buffer_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes);
QM_API qm_status qm_buffer_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes);

/* A view of a buffer. It owns nothing. The elements of a row are adjacent; the other dimensions
 * can have any strides. Offsets and strides of unquantized types are whole elements. */
typedef struct qm_tensor {
    qm_buffer *buffer;
    uint64_t offset; /* bytes */
    qm_type type;
    uint64_t shape[QM_MAX_DIMS];  /* the row length first */
    uint64_t stride[QM_MAX_DIMS]; /* bytes; stride[0] is ignored */
} qm_tensor;

/* A contiguous view of `slices` matrices, each of `rows` rows of `columns` elements. */
QM_API qm_tensor qm_tensor_view(qm_buffer *buffer, uint64_t offset, qm_type type, uint64_t columns,
                                uint64_t rows, uint64_t slices);

enum {
    /* Read the bytes where they are, as for a table that is only looked up in. */
    QM_WEIGHTS_IN_PLACE = 1,
    /* The bytes are a read-only file mapping, as a qm_gguf's are. Once they are packed, their pages
     * are given back, so that the weights are in memory once. Other memory would lose its data. */
    QM_WEIGHTS_MAPPED = 2,
    /* The bytes will not outlive the call, so QM_ERR_MEMORY replaces reading them in place. */
    QM_WEIGHTS_MUST_PACK = 4,
};

/* Makes read-only weights from a tensor's type, shape and data, which must outlive them. The device
 * packs them into its kernels' layout when memory allows. Packed weights serve, whole, as the first
 * input of a matmul or a row lookup. Release `weights->buffer` when done. */
QM_API qm_status qm_weights_load(qm_device *device, const qm_gguf_tensor *source, uint32_t flags,
                                 qm_tensor *weights);

QM_END_DECLS

#endif
