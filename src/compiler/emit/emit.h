/* emit: writes lowered IR as C, over the functions of prelude/.
 *
 * A C value has 32 or 64 bits in each lane. Narrower integers are kept sign-extended, so true is
 * -1; narrower floats are kept as rounded f32; pointers are integers. A "shape" is one of 32, 64,
 * v32 and v64, and ends the names of types and of the prelude's functions: fv32, exp_v32(). */
#ifndef QM_COMPILER_EMIT_EMIT_H
#define QM_COMPILER_EMIT_EMIT_H

#include "compiler/passes/passes.h"
#include "op/kernel_abi.h"

/* The whole source file. */
const char *ir_emit(ir_module *module);

/* The rest is shared by the files of this folder. */

typedef struct ir_emitter {
    ir_module *module;
    const ir_target *target;
    ir_text code;
    int indent;
    bool wide;         /* the op that is being written works on vectors */
    const ir_op *fold; /* the fold that encloses that op */

    qm_manifest manifest;
    ir_text prints; /* the manifest's strings */
    ir_text loops;
    bool needs_soft_libm;
    bool checks_bounds;
    bool multiplies[IR_ELEMENTS][2]; /* the matmuls in use, on scalars and on vectors */
} ir_emitter;

/* writer.c */

/* One line. It is indented by the braces that end and begin lines. */
void ir_line(ir_emitter *e, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Any bytes as a C string. */
const char *ir_c_string(ir_emitter *e, const char *data, size_t length);

uint32_t ir_lane_bits(const ir_emitter *e, ir_type type);
const char *ir_c_shape(const ir_emitter *e, ir_type type);
const char *ir_c_type(ir_emitter *e, ir_type type);

/* Marks a vector loop's index. In C it is the first lane's index, from which the vector is made. */
void ir_mark_index(ir_value *index);
bool ir_varies(const ir_value *value);

const char *ir_c_name(ir_emitter *e, const ir_value *value);

/* The value, as a vector if the emitter is wide. */
const char *ir_c_value(ir_emitter *e, const ir_value *value);
const char *ir_c_unsigned(ir_emitter *e, const ir_value *value);

/* Defines the value's variable, as a vector if the emitter is wide. */
void ir_declare(ir_emitter *e, ir_value *value, const char *initial);

/* Fills in a pattern: $0 is a value, %0 the same as unsigned, and # the shape of `type`. */
const char *ir_expand(ir_emitter *e, const char *pattern, ir_type type, ir_list values);

/* arithmetic.c */

/* What an elementwise op of one type gives for these operands. */
const char *ir_c_arithmetic(ir_emitter *e, ir_opcode code, ir_list operands);

/* Rounds or wraps an expression to a type that is narrower than its lane. */
const char *ir_c_narrow(ir_emitter *e, ir_type type, const char *expression);

/* Convert between a value and the integer that holds its bits in memory. */
const char *ir_c_to_bits(ir_emitter *e, const ir_value *value);
const char *ir_c_encode(ir_emitter *e, ir_type type, const char *expression);
const char *ir_c_decode(ir_emitter *e, ir_type type, const char *bits);

void ir_emit_arithmetic(ir_emitter *e, const ir_op *op);

/* One file for each other kind of op. */

void ir_emit_memory(ir_emitter *e, const ir_op *op);
void ir_emit_service(ir_emitter *e, const ir_op *op);
void ir_emit_fold(ir_emitter *e, const ir_op *fold);
void ir_emit_accumulate(ir_emitter *e, const ir_op *op);
void ir_emit_unrolling(ir_emitter *e, const ir_op *loop);

/* control.c: all of a block but its last op. */
void ir_emit_block(ir_emitter *e, const ir_block *block);

#endif
