/* CUDA C++, with no headers. It gives what preludes/opencl.cl does, under OpenCL's names, and is
 * compiled with --fmad=false. */
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#if RESIDENT_GROUPS > 0
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, RESIDENT_GROUPS)
#else
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS)
#endif
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define LOCAL_VARIABLE __shared__
#define HAS_DYNAMIC_LOCAL_MEMORY /* only that can have more than 48 KiB */
#define CONSTANT static __device__ const

#define as_float __uint_as_float
#define as_uint __float_as_uint
#define exp __expf
#define fabs fabsf
#define fma fmaf
#define fmax fmaxf
#define rint rintf
#define sqrt sqrtf

FUNCTION uint thread_index(void) {
    return threadIdx.x;
}

FUNCTION uint group_index(void) {
    return blockIdx.x;
}

FUNCTION void group_barrier(void) {
    __syncthreads();
}

FUNCTION uint fetch_and_add(uint *counter, uint amount) {
    return atomicAdd(counter, amount);
}

FUNCTION uint set_if_zero(uint *word, uint value) {
    return atomicCAS(word, 0, value);
}

FUNCTION float half_to_float(uint bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)bits));
    return value;
}

FUNCTION ushort float_to_half(float value) {
    ushort bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

FUNCTION float sin_of_turns(float turns) {
    return __sinf(turns * 6.28318531F);
}

FUNCTION float cos_of_turns(float turns) {
    return __cosf(turns * 6.28318531F);
}

FUNCTION int dot4(uint a, uint b, int sum) {
#if __CUDA_ARCH__ >= 610
    return __dp4a((int)a, (int)b, sum);
#else
    for (uint shift = 0; shift < 32; shift += 8) {
        sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    }
    return sum;
#endif
}

/* The instruction takes its indices as nibbles. */
FUNCTION uint pick_bytes(uint low, uint high, uint indices) {
    return __byte_perm(low, high, __byte_perm(indices | indices >> 4, 0, 0x4420));
}

#if defined(SUBGROUP)
FUNCTION float subgroup_sum(float value, float *exchange) {
#pragma unroll
    for (uint distance = SUBGROUP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(0xFFFFFFFF, value, distance);
    }
    return value;
}
#endif

#if __CUDA_ARCH__ >= 900
/* A launch may start while the one before it runs: see launch.cl. */
#define HAS_EARLY_LAUNCH

FUNCTION void let_next_launch_start(void) {
    asm volatile("griddepcontrol.launch_dependents;");
}

FUNCTION void wait_for_previous_launch(void) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
}

FUNCTION void forget_cached_memory(void) {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* The address and the size are multiples of 16. */
FUNCTION void prefetch_bytes(const uchar *start, uint bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
}
#endif
