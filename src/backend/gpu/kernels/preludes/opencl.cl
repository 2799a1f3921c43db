/* OpenCL C 1.2, which is also the source of Level Zero's SPIR-V. */
#pragma OPENCL FP_CONTRACT OFF
#if defined(__clang__) /* some platforms print that a loop was not unrolled, even with -w */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) SUBGROUP_ATTRIBUTE
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define LOCAL_VARIABLE __local
#define CONSTANT __constant

FUNCTION uint thread_index(void) {
    return get_local_id(0);
}

FUNCTION uint group_index(void) {
    return get_group_id(0);
}

FUNCTION void group_barrier(void) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

FUNCTION uint fetch_and_add(GLOBAL uint *counter, uint amount) {
    return atomic_add(counter, amount);
}

FUNCTION uint set_if_zero(GLOBAL uint *word, uint value) {
    return atomic_cmpxchg(word, 0, value);
}

FUNCTION float half_to_float(uint bits) {
    const ushort stored = (ushort)bits;
    return vload_half(0, (const half *)&stored);
}

FUNCTION ushort float_to_half(float value) {
    ushort stored;
    vstore_half_rte(value, 0, (half *)&stored);
    return stored;
}

FUNCTION float sin_of_turns(float turns) {
    return sin(turns * 6.28318531F);
}

FUNCTION float cos_of_turns(float turns) {
    return cos(turns * 6.28318531F);
}

/* Adds the products of four pairs of signed bytes to `sum`. Intel's compiler makes its dp4a of the
 * plain sum, and some versions do not of the built-in function. */
FUNCTION int dot4(uint a, uint b, int sum) {
#if defined(__opencl_c_integer_dot_product_input_4x8bit_packed) && !defined(FOR_INTEL)
    return sum + dot_4x8packed_ss_int(a, b);
#else
    const char4 x = as_char4(a);
    const char4 y = as_char4(b);
    return sum + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;
#endif
}

/* Each byte of `indices`, from 0 to 7, picks a byte of `low` and `high`. */
FUNCTION uint pick_bytes(uint low, uint high, uint indices) {
    const ulong table = upsample(high, low);
    uint picked = 0;
#pragma unroll
    for (uint shift = 0; shift < 32; shift += 8) {
        picked |= ((uint)(table >> (8 * ((indices >> shift) & 7))) & 255) << shift;
    }
    return picked;
}

/* The sum over SUBGROUP consecutive threads. The whole work-group must call it together, with
 * room in `exchange` for a float from each thread. */
#if defined(SUBGROUP) && defined(FOR_INTEL)
#define SUBGROUP_ATTRIBUTE __attribute__((intel_reqd_sub_group_size(SUBGROUP)))
FUNCTION float subgroup_sum(float value, LOCAL float *exchange) {
    return sub_group_reduce_add(value);
}
#elif defined(SUBGROUP)
#define SUBGROUP_ATTRIBUTE
FUNCTION float subgroup_sum(float value, LOCAL float *exchange) {
    exchange[thread_index()] = value;
    group_barrier();
    float sum = 0;
    for (uint i = 0; i < SUBGROUP; i++) {
        sum += exchange[thread_index() / SUBGROUP * SUBGROUP + i];
    }
    group_barrier();
    return sum;
}
#else
#define SUBGROUP_ATTRIBUTE
#endif
