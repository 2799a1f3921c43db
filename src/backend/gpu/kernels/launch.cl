/* The one entry point of every program. It calls the function KERNEL_BODY. */

#if defined(HAS_EARLY_LAUNCH)
/* A launch starts early and waits here for the one before it, so that its start-up and its first
 * weights hide behind earlier work. One that `overlaps` does not wait, and runs alongside. It still
 * needs all older launches to have ended, so the one before it `holds_next`: it lets the next start
 * only when its own wait is over. */
FUNCTION void begin_launch(const operation *op) {
    if (!op->args->holds_next) {
        let_next_launch_start();
    }
#if defined(IS_INTEGER_PRODUCT)
    prefetch_weights(op);
#endif
    if (op->args->overlaps) {
        forget_cached_memory();
    } else {
        wait_for_previous_launch();
    }
    if (op->args->holds_next) {
        let_next_launch_start();
    }
}

/* Whoever waits for this launch counts on all before it having ended too. */
FUNCTION void end_launch(const operation *op) {
    if (op->args->overlaps && group_index() == 0) {
        wait_for_previous_launch();
    }
}
#else
FUNCTION void begin_launch(const operation *op) {
}

FUNCTION void end_launch(const operation *op) {
}
#endif

/* OpenCL takes buffers only as parameters of their own, so they cannot be an array. */
KERNEL void KERNEL_NAME(GLOBAL uchar *out, GLOBAL const uchar *in0, GLOBAL const uchar *in1,
                        GLOBAL const uchar *in2, GLOBAL const uchar *in3, GLOBAL const uchar *in4,
                        GLOBAL const uchar *in5, GLOBAL uchar *workspace,
                        GLOBAL qm_gpu_fault *faults, const qm_gpu_arguments args) {
    operation op = {
        out + args.out.offset, {in0, in1, in2, in3, in4, in5}, workspace, faults, &args,
    };
    UNROLLED
    for (uint i = 0; i < QM_GPU_INPUTS; i++) {
        op.in[i] += args.in[i].offset;
    }
    begin_launch(&op);
#if IS_MODELLED
    LOCAL_VARIABLE uint registers[THREADS * MODELLED_REGISTERS];
    op.registers = registers;
#endif
#if LOCAL_BYTES > 0
    /* The planner's figure must be the true one, or this array has a negative size. */
    typedef char is_as_planned[sizeof(local_memory) == LOCAL_BYTES ? 1 : -1];
#if defined(HAS_DYNAMIC_LOCAL_MEMORY)
    extern LOCAL_VARIABLE ALIGNED(16) local_memory shared[];
#else
    LOCAL_VARIABLE local_memory shared[1];
#endif
    KERNEL_BODY(&op, shared);
#else
    KERNEL_BODY(&op);
#endif
#if defined(CAN_QUANTIZE_OUTPUT)
    quantize_output(&op);
#endif
    end_launch(&op);
}
