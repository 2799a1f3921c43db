/* Triton loads a whole tensor before it stores any of it, and a kernel's parameters may overlap. So
 * a store with loads fused into it has two forms, and chooses as it runs: one loop if it cannot
 * overwrite what it has yet to load, and otherwise the loads first. */
#include "compiler/lower/lower.h"

enum { VALUES_PER_STEP = 8 }; /* of a list that is searched */

typedef struct search {
    ir_lowering *l;
    ir_list loads;      /* their results, each after those that it depends on */
    ir_list rearranged; /* those of them that reach the store at another index */
    uint32_t visits[2]; /* the marks of values reached in place, and through a view */
} search;

static void find_loads(search *s, ir_value *value, bool rearranged, uint32_t depth) {
    ir_spend(s->l->module, 8 + s->loads.count / VALUES_PER_STEP);
    ir_tensor *tensor = value->type.rank > 0 ? ir_tensor_of(s->l, value) : NULL;
    if (tensor == NULL || tensor->tile != NULL || tensor->visit == s->visits[true] ||
        tensor->visit == s->visits[rearranged] || depth > IR_DEEPEST_EXPRESSION) {
        return;
    }
    tensor->visit = s->visits[rearranged];
    const ir_op *op = value->op;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        find_loads(s, op->operands.at[i], rearranged || ir_has(op, IR_VIEW), depth + 1);
    }
    if (op->code == IR_LOAD && !ir_is_listed(s->loads, value)) {
        ir_append(s->l->module, &s->loads, value);
    }
    if (op->code == IR_LOAD && rearranged) {
        ir_append(s->l->module, &s->rearranged, value);
    }
}

/* Whether offsets are tl.arange plus scalars, so that no two are equal. */
static bool is_ramp(const ir_value *offsets) {
    while (ir_made_by(offsets, IR_ADDI) || ir_made_by(offsets, IR_EXTSI)) {
        ir_spend_on(offsets->op);
        const ir_list terms = offsets->op->operands;
        const ir_value *last = terms.at[terms.count - 1];
        const bool last_is_uniform = ir_made_by(last, IR_SPLAT) || ir_made_by(last, IR_CONSTANT);
        if (terms.count == 2 && !last_is_uniform && !ir_made_by(terms.at[0], IR_SPLAT)) {
            return false;
        }
        offsets = last_is_uniform ? terms.at[0] : last;
    }
    return ir_made_by(offsets, IR_RANGE) != NULL;
}

/* If the pointers are a scalar base plus a ramp, returns the base; otherwise NULL. */
static ir_value *base_of_ramp(const ir_value *pointers) {
    const ir_op *sum = ir_made_by(pointers, IR_ADDPTR);
    const ir_op *splat = sum ? ir_made_by(sum->operands.at[IR_ADDPTR_BASE], IR_SPLAT) : NULL;
    return splat && is_ramp(sum->operands.at[IR_ADDPTR_OFFSET]) ? splat->operands.at[0] : NULL;
}

/* A condition under which each element is stored just where it was loaded, or NULL. */
static ir_value *in_place(ir_builder *b, const ir_value *from, const ir_value *to) {
    ir_value *bases[] = {base_of_ramp(from), base_of_ramp(to)};
    if (bases[0] == NULL || bases[1] == NULL ||
        from->op->operands.at[IR_ADDPTR_OFFSET] != to->op->operands.at[IR_ADDPTR_OFFSET] ||
        ir_element_bytes(from->type.element) != ir_element_bytes(to->type.element)) {
        return NULL;
    }
    for (size_t i = 0; i < QM_COUNT(bases); i++) {
        bases[i] = ir_compute(b, IR_PTR_TO_INT, ir_scalar(IR_I64), IR_LIST(bases[i]));
    }
    return ir_compare(b, IR_EQ, bases[0], bases[1]);
}

/* A condition under which the loads and the store can share one loop; NULL if none is known. */
static ir_value *safe_to_fuse(const search *s, ir_builder *b, ir_value *to) {
    ir_value *all = ir_integer(b, IR_I1, -1);
    ir_value *written = ir_tensor_of(s->l, to)->origin;
    for (uint32_t i = 0; i < s->loads.count; i++) {
        ir_spend(b->module, s->rearranged.count / VALUES_PER_STEP);
        ir_value *from = s->loads.at[i]->op->operands.at[IR_ADDRESS];
        ir_value *read = ir_tensor_of(s->l, from)->origin;
        ir_value *safe = ir_is_listed(s->rearranged, s->loads.at[i]) ? NULL : in_place(b, from, to);
        if (read != NULL && written != NULL && read != written) {
            ir_value *apart = ir_compute(b, IR_DISJOINT, ir_scalar(IR_I1), IR_LIST(read, written));
            safe = safe ? ir_binary(b, IR_ORI, apart, safe) : apart;
        }
        if (safe == NULL) {
            return NULL;
        }
        all = ir_binary(b, IR_ANDI, all, safe);
    }
    return all;
}

void ir_lower_store(ir_lowering *l, ir_op *op) {
    search s = {l, .visits = {l->visit + 1, l->visit + 2}};
    l->visit += 2;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        find_loads(&s, op->operands.at[i], false, 0);
    }
    ir_builder b = ir_before(l->module, op);
    ir_value *safe = s.loads.count > 0 ? safe_to_fuse(&s, &b, op->operands.at[IR_ADDRESS]) : NULL;
    if (safe != NULL) {
        ir_op *branch = ir_make(&b, IR_IF, IR_LIST(safe));
        ir_lower_elementwise(l, ir_add_body(&b, branch), op);
        b = ir_add_body(&b, branch);
    }
    for (uint32_t i = 0; i < s.loads.count; i++) {
        ir_store_result(l, b, s.loads.at[i]);
    }
    ir_lower_elementwise(l, b, op);
}
