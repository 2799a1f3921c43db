/* Finding built-ins, and calling them. */
#include "model/jinja/runtime.h"

const jinja_builtin *qm_jinja_find_builtin(jinja *j, const jinja_builtin *table, jinja_text name) {
    for (; table->name != NULL; table++) {
        qm_jinja_spend(j, 1);
        if (qm_jinja_text_is(name, table->name)) {
            return table;
        }
    }
    return NULL;
}

jinja_value qm_jinja_bind(jinja *j, const jinja_builtin *builtin, jinja_value self) {
    jinja_function *function = qm_jinja_allocate(j, 1, sizeof *function);
    *function = (jinja_function){builtin, self};
    return (jinja_value){JINJA_FUNCTION, .function = function};
}

static bool has_parameter(const jinja_builtin *builtin, size_t index) {
    return index < JINJA_MOST_PARAMETERS && builtin->parameters[index] != NULL;
}

static void match_arguments(const jinja_builtin *builtin, jinja_call *call) {
    const jinja_list *positional = &call->arguments->positional;
    const jinja_list *keywords = &call->arguments->keywords;
    for (size_t i = 0; i < positional->count; i++) {
        if (!has_parameter(builtin, i)) {
            qm_jinja_fail(call->j, QM_ERR_UNSUPPORTED, "qmill's '%s' takes at most %zu arguments",
                          builtin->name, i);
        }
        call->at[i] = positional->items[i];
    }
    for (size_t k = 0; k < keywords->count; k += 2) {
        size_t i = positional->count;
        while (has_parameter(builtin, i) &&
               !qm_jinja_text_is(keywords->items[k].text, builtin->parameters[i])) {
            i++;
        }
        if (!has_parameter(builtin, i)) {
            qm_jinja_fail(call->j, QM_ERR_UNSUPPORTED,
                          "qmill's '%s' takes no argument '%.40s' here", builtin->name,
                          qm_jinja_shown(call->j, keywords->items[k].text));
        }
        call->at[i] = keywords->items[k + 1];
    }
}

jinja_value qm_jinja_call_builtin(jinja *j, const jinja_builtin *builtin, jinja_value self,
                                  const jinja_arguments *arguments) {
    jinja_call call = {j, self, .arguments = arguments, .variant = builtin->variant};
    if (!has_parameter(builtin, 0) || builtin->parameters[0][0] != '*') {
        match_arguments(builtin, &call);
    }
    qm_jinja_enter(j);
    const jinja_value result = builtin->run(&call);
    qm_jinja_leave(j);
    return result;
}

jinja_value qm_jinja_apply_filter(jinja *j, jinja_text name, jinja_value input,
                                  const jinja_arguments *arguments) {
    const jinja_builtin *filter = qm_jinja_find_builtin(j, qm_jinja_text_filters, name);
    filter = filter ? filter : qm_jinja_find_builtin(j, qm_jinja_list_filters, name);
    if (filter == NULL) {
        qm_jinja_fail(j, QM_ERR_UNSUPPORTED, "qmill does not know the filter '%.40s'",
                      qm_jinja_shown(j, name));
    }
    return qm_jinja_call_builtin(j, filter, input, arguments);
}

bool qm_jinja_apply_test(jinja *j, jinja_text name, jinja_value input,
                         const jinja_arguments *arguments) {
    const jinja_builtin *test = qm_jinja_find_builtin(j, qm_jinja_tests, name);
    if (test == NULL) {
        qm_jinja_fail(j, QM_ERR_UNSUPPORTED, "qmill does not know the test '%.40s'",
                      qm_jinja_shown(j, name));
    }
    return qm_jinja_is_true(qm_jinja_call_builtin(j, test, input, arguments));
}
