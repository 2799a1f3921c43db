/* What the host passes to every kernel, by value. The host and the kernels both compile this. */
#ifndef QM_BACKEND_GPU_KERNELS_ARGUMENTS_H
#define QM_BACKEND_GPU_KERNELS_ARGUMENTS_H

enum {
    QM_GPU_INPUTS = 6,
    QM_GPU_PIECE = 32,  /* elements that are quantized, unpacked and multiplied together */
    QM_GPU_PADDING = 8, /* rounded rows are filled up with zeros to a multiple of these pieces */
    QM_GPU_CHUNK = 128, /* positions that one split of attention takes at a time; half a page */
};

/* The ids of the types that a cache may have, and the slots of its pages. */
enum { QM_GPU_F32 = 0, QM_GPU_F16 = 1, QM_GPU_Q8_0 = 8, QM_GPU_PAGE_SIZE = 256 };

/* As in qm_activation. */
enum {
    QM_GPU_SILU = 1,
    QM_GPU_GELU,
    QM_GPU_SIGMOID,
    QM_GPU_LOG_SIGMOID,
    QM_GPU_SOFTPLUS,
    QM_GPU_SOFT_CAP,
    QM_GPU_GPT_OSS,
};

/* A product that also does the addition after it has these two further inputs. */
enum { QM_GPU_ADDEND = 4, QM_GPU_SUM = 5 };

/* In packed weights, stride[1] leads from one panel of rows to the next. */
typedef struct qm_gpu_operand {
    uint64_t offset;
    uint64_t stride[4];
    uint32_t shape[4];
    uint32_t type;
    uint32_t present;
} qm_gpu_operand;

typedef struct qm_gpu_arguments {
    qm_gpu_operand out;
    qm_gpu_operand in[QM_GPU_INPUTS];
    uint64_t scales_at;  /* in the workspace, which starts with the activations' codes */
    uint64_t batches_at; /* likewise: the batches of a grouped matmul_id */
    uint64_t records_at; /* likewise: what the splits leave */
    float scale;
    float epsilon;
    float soft_cap;
    uint32_t activation;
    uint32_t step;         /* names the op in a fault; from 1 */
    uint32_t lanes;        /* rows in a panel of the weights; 1 for plain rows */
    uint32_t pieces;       /* in a padded row of rounded activations */
    uint32_t batches;      /* of tokens that share a matrix, or of queries that share keys */
    uint32_t batch_tokens; /* the most in one */
    uint32_t splits;       /* work-groups that share a tile's depth, or a query's positions */
    uint32_t slot;         /* where a fault is filed */
    uint32_t has_experts;
    uint32_t rope_halves;
    uint32_t aligned;    /* the rows that are read start at multiples of 16 bytes */
    uint32_t own_pieces; /* of the output, that each work-group quantizes; may be 0 */
    uint32_t adds;       /* a product also writes sum = addend + out */
    uint32_t overlaps;   /* needs nothing from the launch before it */
    uint32_t holds_next; /* the next launch may overlap this one: see launch.cl */
} qm_gpu_arguments;

/* The first index out of range. Kernels write record 0, and file_fault() moves that to the record
 * of their command. */
typedef struct qm_gpu_fault {
    uint32_t step; /* 0: there was none */
    uint32_t kind; /* a qm_index_kind */
    uint32_t index;
    uint32_t count;
} qm_gpu_fault;

#endif
