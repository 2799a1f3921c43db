/* What the compiler knows about the machines that it compiles for. */
#ifndef QM_COMPILER_TARGET_H
#define QM_COMPILER_TARGET_H

#include <qmill/status.h>

typedef struct ir_target {
    const char *name;
    uint32_t lanes;         /* 32-bit lanes in a vector */
    uint32_t scratch_bytes; /* of one worker, unless the device says otherwise */
    uint32_t cpu_features;  /* that the code needs */
    bool dsp;               /* freestanding, with 32-bit pointers and a copy engine */
    bool scalar_floats;     /* its vectors hold only integers */
    const char *flags[8];   /* for the C compiler, then NULL */
} ir_target;

/* "host" is the best for this CPU. */
qm_status ir_find_target(const char *name, const ir_target **target);

/* The best target that a CPU device with this instruction set can run. */
const ir_target *ir_target_for_isa(const char *isa);

typedef struct ir_options {
    const ir_target *target;
    size_t scratch_bytes;
} ir_options;

#endif
