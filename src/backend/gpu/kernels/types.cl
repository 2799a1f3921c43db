/* A program is its settings as macros, a prelude, this file, op/operands.h, arguments.h, common.cl,
 * the files that its kernel needs, and launch.cl. See sources.c. */
#define uint32_t uint
#define uint64_t ulong

#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")

#define MODELLED_REGISTERS 16
#define PIECE QM_GPU_PIECE
#define EACH_BYTE 0x01010101U
#define LOWEST (-0x1.FFFFFEp127F)

/* A quad is what one 16-byte load brings. OpenCL C reserves the bare name. */
typedef struct ALIGNED(16) uint_quad {
    uint words[4];
} uint_quad;

typedef struct ALIGNED(16) float_quad {
    float values[4];
} float_quad;

/* A quantized piece of activations is scale * codes. The sums are of those products. */
typedef struct ALIGNED(16) piece_scale {
    float scale;
    float sum;
    float half_sums[2];
} piece_scale;
