/* Triton kernels, compiled for a device and launched on its streams. */
#ifndef QMILL_COMPILER_H
#define QMILL_COMPILER_H

#include <qmill/stream.h>

QM_BEGIN_DECLS

/* A compiled kernel on a device. */
typedef struct qm_function qm_function;

/* Receives the IR after the pass `stage`, and at last, as "emit", the C. */
typedef void (*qm_dump_fn)(const char *stage, const char *text, void *user);

typedef struct qm_compile_options {
    size_t size;
    const char *name;        /* of the source, for errors */
    const char *skip_passes; /* comma-separated; changes speed, and only the rounding of results */
    bool time_loops;         /* see qm_function_loop() */
    bool always_compile;     /* even if the cache has the kernel */
    qm_dump_fn dump;
    void *dump_user;
    bool check_bounds; /* an access outside an argument's buffer fails the launch; it is slow */
} qm_compile_options;

/* Compiles TTIR. Unless the disk cache has the result, that runs the system's C compiler. */
QM_API qm_status qm_function_compile(qm_device *device, const char *ttir, size_t length,
                                     const qm_compile_options *options, qm_function **function);

/* Loads a shared object from `qmill compile`. It is code: load only what you trust. */
QM_API qm_status qm_function_load(qm_device *device, const char *path, qm_function **function);

/* Launches in flight still run. The code stays loaded as long as the device. */
QM_API void qm_function_release(qm_function *function);

/* Whether the kernel is seen to store through a parameter. Such a one cannot be read-only. */
QM_API bool qm_function_writes(const qm_function *function, size_t parameter);

/* The field that counts is the one for the type of the kernel's parameter. */
typedef struct qm_argument {
    qm_buffer *buffer; /* of a pointer; otherwise NULL */
    union {
        uint64_t offset; /* of a pointer into its buffer, in bytes */
        int64_t integer;
        double real;
    };
} qm_argument;

/* Runs an instance of the kernel for each point of the grid, in stream order. With a NULL stream it
 * runs them now and waits. The kernel must stay within its buffers: see `check_bounds`. */
QM_API qm_status qm_function_launch(qm_function *function, qm_stream *stream,
                                    const uint32_t grid[3], const qm_argument *arguments,
                                    size_t count);

/* As qm_function_launch() with no stream, for one thread of the process. On the CPU, a SIGINT
 * meanwhile stops the kernel with QM_ERR_CANCELLED, and still reaches the program's own handler. */
QM_API qm_status qm_function_run_interruptibly(qm_function *function, const uint32_t grid[3],
                                               const qm_argument *arguments, size_t count);

/* A qm_argument with the caller's own memory in the place of a buffer. */
typedef struct qm_host_argument {
    void *memory;
    size_t bytes;
    union {
        uint64_t offset;
        int64_t integer;
        double real;
    };
} qm_host_argument;

typedef struct qm_host_launch {
    qm_function *function; /* of a device that uses the host's memory */
    uint32_t grid[3];
    uint32_t argument_count;
} qm_host_launch;

/* Runs the launches in order, waits for them, and stops at the first that fails. Each takes its
 * `argument_count` from `arguments`, after those of the launch before. With `interruptibly`, a
 * SIGINT acts as in qm_function_run_interruptibly(). It allocates nothing, and is for languages in
 * which making a buffer, or a call, costs more than a small kernel. */
QM_API qm_status qm_function_run_on_host(const qm_host_launch *launches, size_t count,
                                         const qm_host_argument *arguments, bool interruptibly);

/* Call the next two while no launch of the function is in flight. */

/* Hands over the lines that tl.device_print has made since the last call. */
QM_API qm_status qm_function_take_output(qm_function *function, qm_log_fn receive, void *user);

/* With `time_loops`: how often a worker has run loop `index`, and for how long in all. Returns the
 * loop's place in the source, or NULL past the last. */
QM_API const char *qm_function_loop(qm_function *function, size_t index, uint64_t *runs,
                                    double *seconds);

QM_END_DECLS

#endif
