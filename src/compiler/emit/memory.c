/* Loads, stores and atomics. Memory holds integers of 1 to 8 bytes, whatever their bits mean. */
#include "compiler/emit/emit.h"

static const ir_opcode atomic_arithmetic[IR_ATOMICS] = {
    [IR_ATOMIC_AND] = IR_ANDI,  [IR_ATOMIC_OR] = IR_ORI,     [IR_ATOMIC_XOR] = IR_XORI,
    [IR_ATOMIC_ADD] = IR_ADDI,  [IR_ATOMIC_FADD] = IR_ADDF,  [IR_ATOMIC_MAX] = IR_MAXSI,
    [IR_ATOMIC_MIN] = IR_MINSI, [IR_ATOMIC_UMAX] = IR_MAXUI, [IR_ATOMIC_UMIN] = IR_MINUI,
};

typedef struct access {
    ir_type type;
    uint32_t bytes;
    const char *shape;
    bool strided;
    const char *where; /* the address and size, as arguments for the prelude */
    ir_list rest;      /* the operands after the address */
} access;

/* Positions in `rest`. An atomic update has the operands of a store. */
enum { LOAD_MASK, LOAD_OTHER };
enum { STORE_VALUE, STORE_MASK };
enum { SWAP_EXPECTED, SWAP_DESIRED };

static access access_of(ir_emitter *e, const ir_op *op) {
    ir_value **operands = op->operands.at;
    const ir_element element = operands[IR_ADDRESS]->type.element;
    access a = {ir_scalar(element), ir_element_bytes(element)};
    a.shape = ir_c_shape(e, a.type);
    a.strided = op->code == IR_READ || op->code == IR_WRITE || op->code == IR_PREFETCH;
    a.rest = ir_from(op->operands, a.strided ? IR_STRIDED_OPERANDS : 1);
    if (!a.strided) {
        a.where = ir_format(e->module, "%s, %u", ir_c_value(e, operands[IR_ADDRESS]), a.bytes);
        return a;
    }
    const char *stride = ir_c_name(e, operands[IR_STRIDE]);
    a.where = ir_format(e->module, "%s + at%u * (intptr_t)%s * %u%s%s, %u",
                        ir_c_name(e, operands[IR_ADDRESS]), operands[IR_STRIDED_INDEX]->number,
                        stride, a.bytes, e->wide ? ", " : "", e->wide ? stride : "", a.bytes);
    return a;
}

/* Calls the prelude's function for an access. `verbs` name those for a scalar, for strided lanes
 * and for scattered ones. */
static const char *call(ir_emitter *e, const access *a, const char *const verbs[3],
                        const char *data, const ir_value *mask) {
    const char *verb = e->wide ? verbs[a->strided ? 1 : 2] : verbs[0];
    return ir_format(e->module, "%s%s_%s(%s%s%s%s%s)", verb, mask ? "_masked" : "", a->shape,
                     a->where, data ? ", " : "", data ? data : "", mask ? ", " : "",
                     mask ? ir_c_value(e, mask) : "");
}

static void emit_load(ir_emitter *e, const ir_op *op) {
    static const char *const verbs[] = {"load", "read", "gather"};
    const access a = access_of(e, op);
    if (op->attribute[IR_VOLATILE]) {
        ir_line(e, "__atomic_thread_fence(__ATOMIC_SEQ_CST);");
    }
    const char *bits =
        call(e, &a, verbs, NULL, a.rest.count > LOAD_MASK ? a.rest.at[LOAD_MASK] : NULL);
    const char *value = a.type.element == IR_I1
                            ? ir_format(e->module, "mask_%s(%s != 0)", a.shape, bits)
                            : ir_c_decode(e, a.type, bits);
    if (a.rest.count > LOAD_OTHER) {
        value = ir_format(e->module, "select_%s(%s, %s, %s)", ir_c_type(e, a.type),
                          ir_c_value(e, a.rest.at[LOAD_MASK]), value,
                          ir_c_value(e, a.rest.at[LOAD_OTHER]));
    }
    ir_declare(e, op->results.at[0], value);
}

static void emit_store(ir_emitter *e, const ir_op *op) {
    static const char *const verbs[] = {"store", "write", "scatter"};
    const access a = access_of(e, op);
    const char *bits = ir_c_to_bits(e, a.rest.at[STORE_VALUE]);
    if (a.type.element == IR_I1) {
        bits = ir_format(e->module, "-%s", bits);
    }
    if (op->attribute[IR_NONTEMPORAL]) {
        ir_line(e, "write_nontemporal(&k->parameters[%u], %s, %s);",
                ir_origin(op->operands.at[IR_ADDRESS])->index, a.where, bits);
        return;
    }
    ir_line(e, "%s;",
            call(e, &a, verbs, bits, a.rest.count > STORE_MASK ? a.rest.at[STORE_MASK] : NULL));
}

static void emit_prefetch(ir_emitter *e, const ir_op *op) {
    if (op->operands.count == 1) {
        return; /* no pass has found its stride */
    }
    if (op->attribute[IR_NONTEMPORAL]) {
        ir_line(e, "prefetch_output(&k->parameters[%u], %s);",
                ir_origin(op->operands.at[IR_ADDRESS])->index, access_of(e, op).where);
    } else {
        ir_line(e, "prefetch(%s);", access_of(e, op).where);
    }
}

/* Every update is a loop around a compare-and-swap, which serves every type alike. */
static void emit_update(ir_emitter *e, const ir_op *op) {
    const access a = access_of(e, op);
    const ir_atomic atomic = (ir_atomic)op->attribute[IR_ATOMIC];
    ir_value *old = op->results.at[0];
    if (atomic != IR_ATOMIC_EXCH && ir_is_float(a.type) != (atomic == IR_ATOMIC_FADD)) {
        ir_fail(e->module, op->location, QM_ERR_DATA, "tt.atomic_rmw has the wrong type");
    }
    ir_declare(e, old, NULL);
    ir_line(e, "if (%s) {",
            a.rest.count > STORE_MASK ? ir_c_name(e, a.rest.at[STORE_MASK]) : "true");
    ir_line(e, "i%s seen = load_%s(%s);", a.shape, a.shape, a.where);
    ir_line(e, "%s next;", ir_c_type(e, a.type));
    ir_line(e, "do {");
    ir_line(e, "%s = %s;", ir_c_name(e, old), ir_c_decode(e, a.type, "seen"));
    ir_line(e, "next = %s;",
            atomic == IR_ATOMIC_EXCH ? ir_c_name(e, a.rest.at[STORE_VALUE])
                                     : ir_c_arithmetic(e, atomic_arithmetic[atomic],
                                                       IR_LIST(old, a.rest.at[STORE_VALUE])));
    ir_line(e, "} while (!swap_if_equal_%s(%s, &seen, %s));", a.shape, a.where,
            ir_c_encode(e, a.type, "next"));
    ir_line(e, "}");
}

static void emit_swap(ir_emitter *e, const ir_op *op) {
    const access a = access_of(e, op);
    const char *seen = ir_format(e->module, "seen%u", op->results.at[0]->number);
    ir_line(e, "i%s %s = %s;", a.shape, seen, ir_c_to_bits(e, a.rest.at[SWAP_EXPECTED]));
    ir_line(e, "swap_if_equal_%s(%s, &%s, %s);", a.shape, a.where, seen,
            ir_c_to_bits(e, a.rest.at[SWAP_DESIRED]));
    ir_declare(e, op->results.at[0], ir_c_decode(e, a.type, seen));
}

void ir_emit_memory(ir_emitter *e, const ir_op *op) {
    if (op->code == IR_LOAD || op->code == IR_READ) {
        emit_load(e, op);
    } else if (op->code == IR_STORE || op->code == IR_WRITE) {
        emit_store(e, op);
    } else if (op->code == IR_PREFETCH) {
        emit_prefetch(e, op);
    } else if (op->code == IR_ATOMIC_RMW) {
        emit_update(e, op);
    } else {
        emit_swap(e, op);
    }
}
