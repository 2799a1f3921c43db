/* The compiler's IR: typed SSA values, in ops that nest. It holds Triton's ops on tensors, and the
 * loops over scalars that they are lowered to. Ops keep their TTIR names, and ours begin "qm.".
 *
 * Everything lives in the module's arena. An error anywhere jumps back to ir_guard(), which frees
 * it, so no function of the compiler returns a status. */
#ifndef QM_COMPILER_IR_IR_H
#define QM_COMPILER_IR_IR_H

#include "base/common.h"
#include "compiler/ir/opcodes.h"

#include <setjmp.h>
#include <stdarg.h>

enum {
    IR_MAX_SOURCE_BYTES = 8 << 20,
    IR_MAX_STRING_BYTES = 4096,
    IR_MAX_RANK = 21, /* tl.sort makes a dimension of each bit of an index */
    IR_MAX_TRANSPOSED_RANK = 1 << IR_ORDER_BITS,
    IR_MAX_ELEMENTS = 1 << 20,     /* Triton's own limit */
    IR_MAX_NESTING = 64,           /* of regions in TTIR; lowering adds a few levels */
    IR_MAX_LIST = 256,             /* operands, results or arguments of one op */
    IR_MAX_OPS = 100000,           /* made in all, by the parser and the passes */
    IR_MAX_TILE_BYTES = 256 << 20, /* of one instance */
    IR_MAX_ARENA_BYTES = 64 << 20,
    IR_MAX_STEPS = 50000000, /* see ir_spend() */
};

typedef enum ir_element {
    IR_I1,
    IR_I8,
    IR_I16,
    IR_I32,
    IR_I64,
    IR_F16,
    IR_BF16,
    IR_F32,
    IR_F64,
    IR_F8E4M3,
    IR_F8E5M2,
    IR_ELEMENTS
} ir_element;

typedef struct ir_type {
    ir_element element; /* of a pointer, what it points to */
    bool pointer;
    uint32_t rank; /* 0 for a scalar */
    uint32_t shape[IR_MAX_RANK];
} ir_type;

typedef struct ir_op ir_op;
typedef struct ir_block ir_block;

typedef struct ir_value {
    ir_type type;
    ir_op *op;       /* the op that has it as a result, or NULL */
    ir_block *block; /* the block that has it as an argument, or NULL */
    uint32_t index;  /* among those results or arguments */
    uint32_t number; /* its name in print; see ir_normalize() */
    uint32_t uses;   /* as of ir_count_uses() */
    struct ir_value *replacement;
    struct ir_value *copy; /* its counterpart in the latest clone */
    void *note;            /* for the running pass's own use; NULL when a pass starts */
} ir_value;

typedef struct ir_list {
    ir_value **at;
    uint32_t count;
} ir_list;

/* Its last op is a yield or a condition. */
struct ir_block {
    struct ir_module *module;
    ir_op *owner;
    ir_list arguments;
    ir_op *first;
    ir_op *last;
};

typedef struct ir_location {
    const char *file; /* NULL if unknown */
    uint32_t line;
} ir_location;

struct ir_op {
    ir_opcode code;
    ir_list operands;
    ir_list results;
    ir_block *blocks[2];
    int32_t attribute[IR_ATTRIBUTES];
    int64_t integer; /* of a constant, sign-extended: true is -1 */
    double real;
    const char *text; /* the kernel's name, or a message */
    ir_location location;
    ir_block *parent;
    ir_op *previous;
    ir_op *next;
};

typedef struct ir_module {
    ir_op *kernel;
    const struct ir_options *options;
    struct ir_chunk *arena;
    size_t arena_bytes;
    size_t ops_made;
    size_t steps;
    qm_status status;
    jmp_buf escape;
} ir_module;

/* module.c */

/* Runs `work` on a new module, in the C locale, and then frees the module. */
qm_status ir_guard(void (*work)(ir_module *module, void *argument), void *argument);

_Noreturn void ir_fail(ir_module *module, ir_location where, qm_status status, const char *format,
                       ...) __attribute__((format(printf, 4, 5)));

/* If a library call's status is a failure, jumps back to ir_guard() with it. */
void ir_try(ir_module *module, qm_status status);

/* Fails because the steps have run out. */
_Noreturn void ir_give_up(ir_module *module);

/* Counts work, so that no input takes long. A step is about 10 ns. Any loop that the input could
 * send many times over the same ops or text must count its steps. */
static inline void ir_spend(ir_module *module, size_t steps) {
    module->steps += steps;
    if (module->steps > IR_MAX_STEPS) {
        ir_give_up(module);
    }
}

/* Counts a visit to an op. That costs several steps, since in a large kernel it is a cache miss. */
static inline void ir_spend_on(const ir_op *op) {
    ir_spend(op->parent->module, 8 + op->operands.count + 2 * op->results.count);
}

/* Zeroed memory. */
void *ir_allocate(ir_module *module, size_t bytes) __attribute__((returns_nonnull));

typedef struct ir_text {
    ir_module *module;
    char *data; /* ends with a zero, once anything has been added */
    size_t length;
    size_t capacity;
} ir_text;

void ir_text_add(ir_text *text, const char *data, size_t length);
void ir_text_vprintf(ir_text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void ir_text_printf(ir_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *ir_format(ir_module *module, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* types.c */

extern const char *const ir_element_names[IR_ELEMENTS];

ir_type ir_scalar(ir_element element);
ir_type ir_pointer_to(ir_element element);
ir_type ir_element_type(ir_type type);
ir_type ir_shaped_like(ir_type element, ir_type shape);
uint32_t ir_element_bits(ir_element element);
uint32_t ir_element_bytes(ir_element element);
uint32_t ir_element_count(ir_type type);
bool ir_is_float(ir_type type);
bool ir_is_integer(ir_type type);
bool ir_same_shape(ir_type a, ir_type b);
bool ir_same_type(ir_type a, ir_type b);

/* Whether all the dimensions after `axis` have size one. */
bool ir_is_innermost_axis(ir_type type, uint32_t axis);

/* The low bits of `value` that the element has, sign-extended. */
int64_t ir_wrap(ir_element element, uint64_t value);

/* build.c */

/* Where new ops go: before an op, or at the end of the block if that is NULL. */
typedef struct ir_builder {
    ir_module *module;
    ir_block *block;
    ir_op *before;
    ir_location location;
} ir_builder;

#define IR_LIST(...)                                                                               \
    ((ir_list){(ir_value *[]){__VA_ARGS__}, sizeof((ir_value *[]){__VA_ARGS__}) / sizeof(void *)})
#define IR_NONE ((ir_list){0})

ir_builder ir_before(ir_module *module, ir_op *op);
ir_builder ir_after(ir_module *module, ir_op *op);

void ir_append(ir_module *module, ir_list *list, ir_value *value);
ir_op *ir_make(ir_builder *b, ir_opcode code, ir_list operands);
ir_value *ir_add_result(ir_module *module, ir_op *op, ir_type type);
ir_value *ir_add_argument(ir_module *module, ir_block *block, ir_type type);

/* Gives the op another block, which is empty. */
ir_block *ir_add_block(ir_module *module, ir_op *op);

/* Gives the op another block that holds only a yield. The builder inserts before that yield. */
ir_builder ir_add_body(const ir_builder *b, ir_op *op);

/* Each of these makes an op with one result, and returns that result. */
ir_value *ir_compute(ir_builder *b, ir_opcode code, ir_type type, ir_list operands);
ir_value *ir_integer(ir_builder *b, ir_element element, int64_t value);
ir_value *ir_i32(ir_builder *b, int64_t value);
ir_value *ir_binary(ir_builder *b, ir_opcode code, ir_value *left, ir_value *right);
ir_value *ir_compare(ir_builder *b, ir_predicate predicate, ir_value *left, ir_value *right);
ir_value *ir_select(ir_builder *b, ir_value *condition, ir_value *yes, ir_value *no);
ir_value *ir_load(ir_builder *b, ir_value *pointer);
ir_value *ir_tile(ir_builder *b, ir_element element, uint32_t count);

/* An integer or a float in another width. */
ir_value *ir_resize(ir_builder *b, ir_value *value, ir_element element);

/* The value in the shape of another type, with no reshape of a reshape. */
ir_value *ir_reshape(ir_builder *b, ir_value *value, ir_type shape);

/* Makes a qm.loop from 0 to `extent`, moves the builder into it, and returns its index. */
ir_value *ir_enter_loop(ir_builder *b, uint32_t extent, bool ordered);

void ir_remove(ir_op *op);
void ir_move(ir_builder *b, ir_op *op);

/* A deep copy with new operands. Each value that it defines gets its `copy`. */
ir_op *ir_clone(ir_builder *b, const ir_op *op, ir_list operands);
void ir_clone_block(ir_module *module, ir_block *block, ir_op *owner);

/* Copies a block's ops with the given arguments, and returns what it yields. */
ir_list ir_inline(ir_builder *b, ir_block *block, ir_list arguments);

/* query.c */

size_t ir_block_count(const ir_op *op);

typedef void (*ir_visitor)(ir_op *op, void *user);

/* Visits every op in the block, inner ones first. The visitor may remove or move its op. */
void ir_walk(ir_block *block, ir_visitor visit, void *user);

/* A list without its first values. */
ir_list ir_from(ir_list list, uint32_t first);
bool ir_is_listed(ir_list list, const ir_value *value);

/* Follows replacements. */
ir_value *ir_resolve(ir_value *value);
void ir_resolve_operands(ir_op *op, void *unused);

/* Applies replacements, clears notes and numbers the values, as is done between passes. */
void ir_normalize(ir_module *module);
void ir_count_uses(ir_module *module);

bool ir_has(const ir_op *op, ir_trait trait);

/* Whether the op, or any inside it, has the trait. */
bool ir_contains(const ir_op *op, ir_trait trait);
bool ir_is_inside(const ir_value *value, const ir_op *op);
bool ir_is_innermost_loop(const ir_op *op);

/* The op that makes the value, if it has that code. */
ir_op *ir_made_by(const ir_value *value, ir_opcode code);
bool ir_is_constant(const ir_value *value, int64_t integer);

/* Where the mask is among the operands of a memory access; 0 for an op that takes none. */
uint32_t ir_mask_position(const ir_op *op);

/* NULL if the op has no mask. */
ir_value *ir_mask_of(const ir_op *op);

/* The dimension of a transposition's operand that becomes dimension `axis` of its result. */
uint32_t ir_source_axis(const ir_op *transposition, uint32_t axis);

/* The kernel's parameter or the qm.tile that a pointer is derived from; NULL if unknown. */
ir_value *ir_origin(ir_value *pointer);

/* The kernel's parameter that an access goes through; NULL if it is a qm.tile, or unknown. */
ir_value *ir_parameter_of(const ir_op *access);

/* print.c and verify.c */

const char *ir_op_name(ir_module *module, const ir_op *op);
const char *ir_print(ir_module *module);

/* Also applies ir_normalize(). */
void ir_verify(ir_module *module);

/* Fails on ops and attributes that only passes may make, since the emitter trusts those. */
void ir_refuse_lowered(ir_module *module);

#endif
