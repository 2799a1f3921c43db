/* Running statements. */
#include "model/jinja/runtime.h"

typedef enum flow { GOES_ON, BREAKS, CONTINUES } flow;

static flow run_body(const jinja_node *body, jinja_scope *scope, jinja_builder *out);

jinja_scope *qm_jinja_new_scope(jinja *j, const jinja_scope *outer) {
    jinja_scope *scope = qm_jinja_allocate(j, 1, sizeof *scope);
    scope->outer = outer;
    return scope;
}

static void assign(jinja *j, const jinja_node *target, jinja_value value, jinja_scope *scope);

static void unpack(jinja *j, const jinja_node *targets, jinja_value value, jinja_scope *scope) {
    const jinja_list *items = qm_jinja_items_of(j, value);
    size_t count = 0;
    for (; targets != NULL && count < items->count; targets = targets->next) {
        assign(j, targets, items->items[count++], scope);
    }
    if (targets != NULL || count < items->count) {
        JINJA_ERROR(j, "%zu values do not fit the names that they are for", items->count);
    }
}

static void assign(jinja *j, const jinja_node *target, jinja_value value, jinja_scope *scope) {
    if (target->kind == JINJA_VARIABLE) {
        qm_jinja_set_entry(j, &scope->variables, target->value, value);
    } else if (target->kind == JINJA_ATTRIBUTE) {
        const jinja_value owner = qm_jinja_evaluate(j, target->parts[0], scope);
        if (owner.kind != JINJA_NAMESPACE) {
            qm_jinja_refuse(j, owner, "a namespace");
        }
        qm_jinja_set_entry(j, owner.list, target->value, value);
    } else if (target->kind == JINJA_COLLECT && target->value.kind == JINJA_TUPLE) {
        unpack(j, target->parts[0], value, scope);
    } else {
        JINJA_ERROR(j, "only names can be assigned to");
    }
}

/* The items that pass the loop's condition. They are a copy, so the body cannot change them. */
static const jinja_list *items_of_loop(jinja *j, const jinja_node *loop, jinja_scope *turn) {
    const jinja_list *all = qm_jinja_items_of(j, qm_jinja_evaluate(j, loop->parts[1], turn->outer));
    jinja_list *passing = qm_jinja_container(j, JINJA_LIST).list;
    for (size_t i = 0; i < all->count; i++) {
        const jinja_value item = all->items[i];
        assign(j, loop->parts[0], item, turn);
        if (loop->parts[2] == NULL ||
            qm_jinja_is_true(qm_jinja_evaluate(j, loop->parts[2], turn))) {
            qm_jinja_append(j, passing, item);
        }
    }
    return passing;
}

/* As in Jinja, the else block runs unless some turn has reached the end of the body. */
static flow run_loop(const jinja_node *loop, const jinja_scope *scope, jinja_builder *out) {
    static const jinja_char loop_name[] = {'l', 'o', 'o', 'p'};
    jinja *j = out->j;
    jinja_scope *turn = qm_jinja_new_scope(j, scope);
    const jinja_list *items = items_of_loop(j, loop, turn);
    bool has_ended_a_turn = false;
    flow how = GOES_ON;
    for (size_t i = 0; i < items->count && how != BREAKS; i++) {
        turn->variables.count = 0;
        assign(j, loop->parts[0], items->items[i], turn);
        qm_jinja_set_entry(j, &turn->variables,
                           jinja_string((jinja_text){loop_name, QM_COUNT(loop_name)}),
                           (jinja_value){JINJA_LOOP, .loop = {items, i}});
        how = run_body(loop->parts[3], turn, out);
        has_ended_a_turn |= how == GOES_ON;
    }
    turn->variables.count = 0;
    return has_ended_a_turn ? GOES_ON : run_body(loop->parts[4], turn, out);
}

static void define_macro(jinja *j, const jinja_node *node, jinja_scope *scope) {
    jinja_function *macro = qm_jinja_allocate(j, 1, sizeof *macro);
    *macro = (jinja_function){.macro = node, .scope = scope};
    qm_jinja_set_entry(j, &scope->variables, node->value,
                       (jinja_value){JINJA_FUNCTION, .function = macro});
}

static flow run_statement(const jinja_node *node, jinja_scope *scope, jinja_builder *out) {
    jinja *j = out->j;
    j->line = node->line;
    switch (node->kind) {
    case JINJA_PRINT:
        qm_jinja_add_text(out, qm_jinja_to_text(j, qm_jinja_evaluate(j, node->parts[0], scope)));
        return GOES_ON;
    case JINJA_IF: {
        const bool holds = qm_jinja_is_true(qm_jinja_evaluate(j, node->parts[0], scope));
        return run_body(holds ? node->parts[1] : node->parts[2], scope, out);
    }
    case JINJA_FOR:
        return run_loop(node, scope, out);
    case JINJA_SET:
        assign(j, node->parts[0], qm_jinja_evaluate(j, node->parts[1], scope), scope);
        return GOES_ON;
    case JINJA_MACRO:
        define_macro(j, node, scope);
        return GOES_ON;
    default:
        return node->kind == JINJA_BREAK ? BREAKS : CONTINUES;
    }
}

static flow run_body(const jinja_node *body, jinja_scope *scope, jinja_builder *out) {
    flow how = GOES_ON;
    qm_jinja_enter(out->j);
    for (; body != NULL && how == GOES_ON; body = body->next) {
        how = run_statement(body, scope, out);
    }
    qm_jinja_leave(out->j);
    return how;
}

jinja_text qm_jinja_execute(jinja *j, const jinja_node *body, jinja_scope *scope) {
    jinja_builder out = {j};
    run_body(body, scope, &out);
    return jinja_built(&out);
}
