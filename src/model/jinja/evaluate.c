/* The values of expressions. */
#include "model/jinja/runtime.h"

static jinja_value look_up(jinja *j, jinja_value name, const jinja_scope *scope) {
    for (; scope != NULL; scope = scope->outer) {
        const jinja_value *value = qm_jinja_entry(j, &scope->variables, name);
        if (value != NULL) {
            return *value;
        }
        qm_jinja_spend(j, 1);
    }
    const jinja_builtin *function = qm_jinja_find_builtin(j, qm_jinja_functions, name.text);
    return function ? qm_jinja_bind(j, function, jinja_none) : jinja_undefined(name.text);
}

static jinja_value collect(jinja *j, const jinja_node *node, const jinja_scope *scope) {
    const jinja_value container = qm_jinja_container(j, node->value.kind);
    for (const jinja_node *item = node->parts[0]; item != NULL; item = item->next) {
        const jinja_value value = qm_jinja_evaluate(j, item, scope);
        if (container.kind == JINJA_DICT) {
            item = item->next;
            qm_jinja_set_entry(j, container.list, value, qm_jinja_evaluate(j, item, scope));
        } else {
            qm_jinja_append(j, container.list, value);
        }
    }
    return container;
}

static jinja_value slice(jinja *j, const jinja_node *node, jinja_value object,
                         const jinja_scope *scope) {
    jinja_value bounds[3] = {{JINJA_ABSENT}};
    for (size_t i = 0; i < QM_COUNT(bounds); i++) {
        if (node->parts[1 + i] != NULL) {
            bounds[i] = qm_jinja_evaluate(j, node->parts[1 + i], scope);
        }
    }
    return qm_jinja_take_slice(j, object, bounds);
}

static jinja_arguments arguments_of(jinja *j, const jinja_node *node, const jinja_scope *scope) {
    jinja_arguments arguments = {0};
    for (const jinja_node *given = node->parts[1]; given != NULL; given = given->next) {
        if (given->kind == JINJA_KEYWORD) {
            qm_jinja_set_entry(j, &arguments.keywords, given->value,
                               qm_jinja_evaluate(j, given->parts[0], scope));
        } else {
            qm_jinja_append(j, &arguments.positional, qm_jinja_evaluate(j, given, scope));
        }
    }
    return arguments;
}

/* A default may use the parameters before it. */
static jinja_value call_macro(jinja *j, const jinja_function *macro,
                              const jinja_arguments *arguments) {
    jinja_scope *scope = qm_jinja_new_scope(j, macro->scope);
    size_t position = 0;
    size_t keywords_used = 0;
    for (const jinja_node *parameter = macro->macro->parts[0]; parameter != NULL;
         parameter = parameter->next, position++) {
        const jinja_value *named = qm_jinja_entry(j, &arguments->keywords, parameter->value);
        jinja_value value = jinja_undefined(parameter->value.text);
        if (position < arguments->positional.count) {
            value = arguments->positional.items[position];
        } else if (named != NULL) {
            value = *named;
            keywords_used++;
        } else if (parameter->parts[0] != NULL) {
            value = qm_jinja_evaluate(j, parameter->parts[0], scope);
        }
        qm_jinja_set_entry(j, &scope->variables, parameter->value, value);
    }
    if (position < arguments->positional.count || 2 * keywords_used < arguments->keywords.count) {
        JINJA_ERROR(j, "the macro '%.40s' does not take these arguments",
                    qm_jinja_shown(j, macro->macro->value.text));
    }
    return jinja_string(qm_jinja_execute(j, macro->macro->parts[1], scope));
}

/* A call, a filter or a test. */
static jinja_value apply(jinja *j, const jinja_node *node, jinja_value first,
                         const jinja_scope *scope) {
    const jinja_arguments arguments = arguments_of(j, node, scope);
    if (node->kind == JINJA_FILTER) {
        return qm_jinja_apply_filter(j, node->value.text, first, &arguments);
    }
    if (node->kind == JINJA_TEST) {
        return jinja_boolean(qm_jinja_apply_test(j, node->value.text, first, &arguments));
    }
    if (first.kind != JINJA_FUNCTION) {
        qm_jinja_refuse(j, first, "a function");
    }
    const jinja_function *function = first.function;
    return function->macro
               ? call_macro(j, function, &arguments)
               : qm_jinja_call_builtin(j, function->builtin, function->self, &arguments);
}

/* A block's text is the input of the first of its filters. */
static jinja_value filter_text(jinja *j, const jinja_node *filter, jinja_value text,
                               const jinja_scope *scope) {
    if (filter == NULL) {
        return text;
    }
    qm_jinja_enter(j);
    const jinja_value result =
        apply(j, filter, filter_text(j, filter->parts[0], text, scope), scope);
    qm_jinja_leave(j);
    return result;
}

static jinja_value capture(jinja *j, const jinja_node *node, const jinja_scope *scope) {
    const jinja_text text = qm_jinja_execute(j, node->parts[0], qm_jinja_new_scope(j, scope));
    return filter_text(j, node->parts[1], jinja_string(text), scope);
}

/* For the kinds of node that start from the value of their first part. */
static jinja_value go_on_from(jinja *j, const jinja_node *node, jinja_value first,
                              const jinja_scope *scope) {
    const jinja_node *second = node->parts[1];
    switch (node->kind) {
    case JINJA_ATTRIBUTE:
        return qm_jinja_attribute(j, first, node->value);
    case JINJA_SUBSCRIPT:
        return qm_jinja_subscript(j, first, qm_jinja_evaluate(j, second, scope));
    case JINJA_SLICE:
        return slice(j, node, first, scope);
    case JINJA_NOT:
        return jinja_boolean(!qm_jinja_is_true(first));
    case JINJA_AND:
    case JINJA_OR:
        return qm_jinja_is_true(first) == (node->kind == JINJA_OR)
                   ? first
                   : qm_jinja_evaluate(j, second, scope);
    case JINJA_OPERATION:
        return qm_jinja_operate(j, node->value.text, first, qm_jinja_evaluate(j, second, scope));
    case JINJA_CHOICE:
        second = qm_jinja_is_true(first) ? second : node->parts[2];
        return second ? qm_jinja_evaluate(j, second, scope)
                      : jinja_undefined(qm_jinja_ascii(j, "else"));
    default:
        return apply(j, node, first, scope);
    }
}

static jinja_value value_of(jinja *j, const jinja_node *node, const jinja_scope *scope) {
    switch (node->kind) {
    case JINJA_CONSTANT:
        return node->value;
    case JINJA_VARIABLE:
        return look_up(j, node->value, scope);
    case JINJA_COLLECT:
        return collect(j, node, scope);
    case JINJA_CAPTURE:
        return capture(j, node, scope);
    default:
        return go_on_from(j, node, qm_jinja_evaluate(j, node->parts[0], scope), scope);
    }
}

jinja_value qm_jinja_evaluate(jinja *j, const jinja_node *node, const jinja_scope *scope) {
    const uint32_t outer_line = j->line;
    j->line = node->line;
    qm_jinja_enter(j);
    const jinja_value value = value_of(j, node, scope);
    qm_jinja_leave(j);
    j->line = outer_line;
    return value;
}
