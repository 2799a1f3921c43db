/* The IR's vocabulary: ops, their attributes, and the functions of maths. */
#ifndef QM_COMPILER_IR_OPCODES_H
#define QM_COMPILER_IR_OPCODES_H

#include <stdbool.h>
#include <stdint.h>

typedef enum ir_opcode {
    /* Element by element. */
    IR_ADDI,
    IR_SUBI,
    IR_MULI,
    IR_DIVSI,
    IR_DIVUI,
    IR_REMSI,
    IR_REMUI,
    IR_MULHIUI,
    IR_ANDI,
    IR_ORI,
    IR_XORI,
    IR_SHLI,
    IR_SHRSI,
    IR_SHRUI,
    IR_MINSI,
    IR_MAXSI,
    IR_MINUI,
    IR_MAXUI,
    IR_ABSI,
    IR_ADDF,
    IR_SUBF,
    IR_MULF,
    IR_DIVF,
    IR_NEGF,
    IR_MINNUMF,
    IR_MAXNUMF,
    IR_MINIMUMF,
    IR_MAXIMUMF,
    IR_CLAMPF,
    IR_MATH,
    IR_CMPI,
    IR_CMPF,
    IR_SELECT,
    IR_EXTSI,
    IR_EXTUI,
    IR_TRUNCI,
    IR_EXTF,
    IR_TRUNCF,
    IR_FP_TO_FP,
    IR_SITOFP,
    IR_UITOFP,
    IR_FPTOSI,
    IR_FPTOUI,
    IR_BITCAST,
    IR_PTR_TO_INT,
    IR_INT_TO_PTR,
    IR_ADDPTR,
    IR_LOAD,
    IR_STORE,
    IR_ATOMIC_RMW,
    IR_ATOMIC_CAS,
    IR_ASSERT,
    IR_CHECK,

    /* Tensors that only rearrange others. */
    IR_CONSTANT,
    IR_RANGE,
    IR_SPLAT,
    IR_BROADCAST,
    IR_EXPAND_DIMS,
    IR_RESHAPE,
    IR_TRANS,
    IR_JOIN,
    IR_SPLIT,
    IR_CAT,

    IR_UNSPLAT,
    IR_GATHER,
    IR_REDUCE,
    IR_SCAN,
    IR_DOT,
    IR_HISTOGRAM,
    IR_MAP,
    IR_PROGRAM_ID,
    IR_NUM_PROGRAMS,
    IR_PRINT,
    IR_HINT,
    IR_FUNC,
    IR_FOR,
    IR_WHILE,
    IR_IF,
    IR_YIELD,
    IR_CONDITION,

    /* Made by the passes. opcodes.c says what each means. */
    IR_TILE,
    IR_LOOP,
    IR_FOLD,
    IR_ACCUMULATE,
    IR_MATMUL,
    IR_TRANSPOSE,
    IR_DISJOINT,
    IR_READ,
    IR_WRITE,
    IR_PREFETCH,
    IR_RUN,
    IR_SHARE,
    IR_LEADER,
    IR_BARRIER,
    IR_COPY,
    IR_WAIT,
    IR_REPORT,
    IR_CLOCK,
    IR_TIME,
    IR_OPCODES
} ir_opcode;

/* The positions of operands. */
enum { IR_LEFT, IR_RIGHT }; /* a binary op */
enum { IR_SELECT_CONDITION, IR_SELECT_TRUE, IR_SELECT_FALSE };
enum { IR_ADDPTR_BASE, IR_ADDPTR_OFFSET };
enum { IR_GATHER_SOURCE, IR_GATHER_INDICES };
enum { IR_DOT_A, IR_DOT_B, IR_DOT_C }; /* the result is a b + c */
enum { IR_MATMUL_FIRST_ROW = 5, IR_MATMUL_END_ROW, IR_MATMUL_FETCHED };
enum { IR_FETCHED_TILES = 2, IR_FETCHED_OPERANDS = 4 }; /* the most tiles, and those of each */
enum { IR_REPORT_INDEX, IR_REPORT_VALUE };
enum { IR_LOOP_BEGIN, IR_LOOP_END, IR_FOR_STEP, IR_FOR_CARRIED }; /* qm.loop has the first two */

/* Every memory access begins with its address. In qm.read, qm.write and qm.prefetch that is a base,
 * which a loop's index and a stride follow. */
enum { IR_ADDRESS, IR_STRIDED_INDEX, IR_STRIDE, IR_STRIDED_OPERANDS };

typedef enum ir_trait {
    IR_PURE = 1 << 0,        /* its results depend on its operands alone, and it cannot fail */
    IR_ELEMENTWISE = 1 << 1, /* on tensors, it is the same op on each element */
    IR_VIEW = 1 << 2,        /* each element is a constant, or an element of an operand */
    IR_READS = 1 << 3,       /* reads memory */
    IR_WRITES = 1 << 4,      /* writes memory, or has another effect that keeps it alive */
    IR_SERIAL = 1 << 5,      /* has no vector form */
    IR_CONTROL = 1 << 6,     /* scf.for, scf.while or scf.if */
} ir_trait;

typedef struct ir_opcode_info {
    const char *name;

    /* A letter for each operand, then ':' and one for each result. Operands after '|' are optional,
     * and '*' stands for any list.
     *   I, F, T  one and the same integer, float or any type    i, f, t  any such type
     *   P        one and the same pointer type                  E        what P points to
     *   p        any pointer                                    b, w, l  i1, i32, i64 */
    const char *signature;
    uint8_t traits;
    uint8_t cost; /* of an element, in additions; index arithmetic is free */
    uint8_t blocks;
} ir_opcode_info;

extern const ir_opcode_info ir_opcodes[IR_OPCODES];

/* Every op has every attribute, and most are zero. */
typedef enum ir_attribute {
    IR_AXIS,
    IR_START,
    IR_PREDICATE,
    IR_ATOMIC,
    IR_FUNCTION,
    IR_ORDER, /* of a transposition; see ir_source_axis() */
    IR_REVERSE,
    IR_VOLATILE,
    IR_KEEPS_NAN,
    IR_ROUNDING,
    IR_HEX,
    IR_SIGNED, /* of a print: a bit for each operand */
    IR_PACK,

    /* Set by the passes. */
    IR_FUSED,       /* a tensor is computed where it is used, and never stored */
    IR_PACKED,      /* a dot takes the register-tile kernel */
    IR_SHUFFLED,    /* a transposition is done in registers, and its result is stored */
    IR_INLINE,      /* a function is the prelude's, rather than libm's */
    IR_EXTENT,      /* the most iterations of a loop; the elements of a tile */
    IR_ORDERED,     /* a loop's iterations depend on each other */
    IR_STRIP,       /* a number of iterations whose data fit in scratch twice over */
    IR_LANES,       /* a loop, fold or matmul works on vectors */
    IR_NONTEMPORAL, /* a write may bypass the caches */
    IR_COLUMNS,
    IR_DEPTH,
    IR_HALVES, /* the operands of a matmul on a DSP were f16, so HMX can take it */
    IR_OWN,    /* each member of a team has its own copy of a tile */
    IR_PLACED, /* a tile has an offset, and may lie in scratch */
    IR_OFFSET,
    IR_ARGUMENT, /* the one that a check is against, from 1 */
    IR_TEAM,     /* several workers can run one instance of the kernel together */
    IR_ATTRIBUTES
} ir_attribute;

typedef struct ir_attribute_info {
    const char *name;
    const char *const *words; /* the names of its values, then NULL; or NULL if it is a number */
} ir_attribute_info;

extern const ir_attribute_info ir_attributes[IR_ATTRIBUTES];

/* With floats, "u" means "or unordered". With integers it means unsigned. */
typedef enum ir_predicate {
    IR_EQ,
    IR_NE,
    IR_SLT,
    IR_SLE,
    IR_SGT,
    IR_SGE,
    IR_ULT,
    IR_ULE,
    IR_UGT,
    IR_UGE,
    IR_OEQ,
    IR_ONE,
    IR_OLT,
    IR_OLE,
    IR_OGT,
    IR_OGE,
    IR_UEQ,
    IR_UNE,
    IR_ORD,
    IR_UNO,
    IR_PREDICATES
} ir_predicate;

enum { IR_TO_NEAREST, IR_TOWARD_ZERO }; /* the values of IR_ROUNDING */
enum { IR_ORDER_BITS = 3 };             /* that IR_ORDER has for each dimension */

typedef enum ir_atomic {
    IR_ATOMIC_EXCH,
    IR_ATOMIC_AND,
    IR_ATOMIC_OR,
    IR_ATOMIC_XOR,
    IR_ATOMIC_ADD,
    IR_ATOMIC_FADD,
    IR_ATOMIC_MAX,
    IR_ATOMIC_MIN,
    IR_ATOMIC_UMAX,
    IR_ATOMIC_UMIN,
    IR_ATOMICS
} ir_atomic;

typedef enum ir_source {
    IR_EXACT,  /* the prelude has it for both widths of float */
    IR_EITHER, /* the prelude has it for f32, and libm for both */
    IR_LIBM,
} ir_source;

typedef struct ir_function {
    const char *name;
    const char *signature;
    ir_source source;
} ir_function;

/* Indexed by the attribute IR_FUNCTION. */
extern const ir_function ir_functions[];

/* The index of a function, by its name in libm, libdevice or MLIR; or -1. */
int ir_find_function(const char *name);
int ir_function_count(void);

#endif
