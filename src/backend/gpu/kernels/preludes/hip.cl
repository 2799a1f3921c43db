/* HIP, with clang's builtins and no headers. It gives what preludes/opencl.cl does, under OpenCL's
 * names. */
#pragma clang fp contract(off)

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(THREADS, THREADS)))
#define FUNCTION static inline __attribute__((device, always_inline))
#define GLOBAL
#define LOCAL
#define LOCAL_VARIABLE __attribute__((shared))
#define CONSTANT static __attribute__((device)) const

#define as_float(bits) __builtin_bit_cast(float, (uint)(bits))
#define as_uint(value) __builtin_bit_cast(uint, value)
#define exp(power) __builtin_exp2f((power) * 1.44269504F)
#define fabs __builtin_fabsf
#define fma __builtin_fmaf
#define fmax __builtin_fmaxf
#define rint __builtin_rintf
#define sqrt __builtin_sqrtf
#define sin_of_turns __builtin_amdgcn_sinf
#define cos_of_turns __builtin_amdgcn_cosf
#define thread_index __builtin_amdgcn_workitem_id_x
#define group_index __builtin_amdgcn_workgroup_id_x

FUNCTION void group_barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

FUNCTION uint fetch_and_add(uint *counter, uint amount) {
    return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

FUNCTION uint set_if_zero(uint *word, uint value) {
    uint seen = 0;
    __atomic_compare_exchange_n(word, &seen, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return seen;
}

FUNCTION float half_to_float(uint bits) {
    return (float)__builtin_bit_cast(_Float16, (ushort)bits);
}

FUNCTION ushort float_to_half(float value) {
    return __builtin_bit_cast(ushort, (_Float16)value);
}

FUNCTION int dot4(uint a, uint b, int sum) {
#if __has_builtin(__builtin_amdgcn_sudot4)
    return __builtin_amdgcn_sudot4(true, (int)a, true, (int)b, sum, false);
#elif __has_builtin(__builtin_amdgcn_sdot4)
    return __builtin_amdgcn_sdot4((int)a, (int)b, sum, false);
#else
    for (uint shift = 0; shift < 32; shift += 8) {
        sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    }
    return sum;
#endif
}

FUNCTION uint pick_bytes(uint low, uint high, uint indices) {
    return __builtin_amdgcn_perm(high, low, indices);
}

#if defined(SUBGROUP)
FUNCTION float subgroup_sum(float value, float *exchange) {
    const uint lane = __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0));
#pragma unroll
    for (uint distance = SUBGROUP / 2; distance > 0; distance /= 2) {
        value += as_float(__builtin_amdgcn_ds_bpermute(4 * (lane ^ distance), as_uint(value)));
    }
    return value;
}
#endif
