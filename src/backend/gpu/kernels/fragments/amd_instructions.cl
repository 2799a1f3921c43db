/* The 16 x 16 x 16 instructions under amd.cl, as clang's builtins. */
typedef int byte_vector __attribute__((ext_vector_type(LANE_WORDS)));
typedef _Float16 half_vector __attribute__((ext_vector_type(4 * LANE_WORDS)));
typedef short bfloat_vector __attribute__((ext_vector_type(4 * LANE_WORDS)));
typedef int dot_vector __attribute__((ext_vector_type(SUMS)));
typedef float sum_vector __attribute__((ext_vector_type(SUMS)));

template <typename vector> FUNCTION vector vector_at(const void *words) {
    vector made;
    __builtin_memcpy(&made, words, sizeof made);
    return made;
}

FUNCTION void matrix_bytes(const operation *op, const uint *a, const uint *b, int *dots) {
    const byte_vector x = vector_at<byte_vector>(a);
    const byte_vector y = vector_at<byte_vector>(b);
    dot_vector d = vector_at<dot_vector>(dots);
#if defined(UNIT_RDNA3)
    d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x, true, y, d, false);
#elif defined(UNIT_RDNA4)
    d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x, true, y, d, false);
#elif defined(__gfx90a__)
    d = __builtin_amdgcn_mfma_i32_16x16x16i8(x[0], y[0], d, 0, 0, 0);
#else /* CDNA 3 has only a depth of 32, of which half stays zero */
    d = __builtin_amdgcn_mfma_i32_16x16x32_i8((uint)x[0], (uint)y[0], d, 0, 0, 0);
#endif
    __builtin_memcpy(dots, &d, sizeof d);
}

FUNCTION sum_vector add_product(half_vector x, half_vector y, sum_vector d) {
#if defined(UNIT_RDNA3)
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, d);
#elif defined(UNIT_RDNA4)
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, d);
#else
    return __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, d, 0, 0, 0);
#endif
}

FUNCTION sum_vector add_product(bfloat_vector x, bfloat_vector y, sum_vector d) {
#if defined(UNIT_RDNA3)
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, d);
#elif defined(UNIT_RDNA4)
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, d);
#else
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, d, 0, 0, 0);
#endif
}

FUNCTION void matrix_halves(const operation *op, const uint *a, const uint *b, half_kind kind,
                            float *sums) {
    sum_vector d = vector_at<sum_vector>(sums);
    d = kind == BF16 ? add_product(vector_at<bfloat_vector>(a), vector_at<bfloat_vector>(b), d)
                     : add_product(vector_at<half_vector>(a), vector_at<half_vector>(b), d);
    __builtin_memcpy(sums, &d, sizeof d);
}

FUNCTION float swap_lanes(const operation *op, float value, uint distance) {
    return as_float(__builtin_amdgcn_ds_bpermute(4 * (crew_lane() ^ distance), as_uint(value)));
}
