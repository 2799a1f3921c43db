/* What the parts that run a template share. */
#ifndef QM_MODEL_JINJA_RUNTIME_H
#define QM_MODEL_JINJA_RUNTIME_H

#include "model/jinja/syntax.h"

/* Each turn of a loop, each macro and each captured block has variables of its own. */
typedef struct jinja_scope {
    jinja_list variables; /* names and values in turn */
    const struct jinja_scope *outer;
} jinja_scope;

typedef struct jinja_arguments {
    jinja_list positional;
    jinja_list keywords; /* names and values in turn */
} jinja_arguments;

enum { JINJA_MOST_PARAMETERS = 4 };

/* What a built-in is called with. */
typedef struct jinja_call {
    jinja *j;
    jinja_value self;                      /* a filter's or a test's input, or a method's object */
    jinja_value at[JINJA_MOST_PARAMETERS]; /* by parameter; those not given are absent */
    const jinja_arguments *arguments;      /* as they came */
    int variant;
} jinja_call;

/* A filter, a test, a method or a function. A table of them ends with one that has no name. */
typedef struct jinja_builtin {
    const char *name;
    jinja_value (*run)(const jinja_call *call);
    const char *parameters[JINJA_MOST_PARAMETERS]; /* if the first is "*", it takes anything */
    int variant;                                   /* for a function that serves several names */
} jinja_builtin;

extern const jinja_builtin qm_jinja_text_filters[], qm_jinja_list_filters[], qm_jinja_tests[],
    qm_jinja_string_methods[], qm_jinja_dict_methods[], qm_jinja_list_methods[],
    qm_jinja_functions[];

/* A built-in with the object that it is a method of, or else a macro with its scope. */
struct jinja_function {
    const jinja_builtin *builtin;
    jinja_value self;
    const jinja_node *macro;
    const jinja_scope *scope;
};

/* In builtins.c. */
const jinja_builtin *qm_jinja_find_builtin(jinja *j, const jinja_builtin *table, jinja_text name);
jinja_value qm_jinja_bind(jinja *j, const jinja_builtin *builtin, jinja_value self);
jinja_value qm_jinja_call_builtin(jinja *j, const jinja_builtin *builtin, jinja_value self,
                                  const jinja_arguments *arguments);
jinja_value qm_jinja_apply_filter(jinja *j, jinja_text name, jinja_value input,
                                  const jinja_arguments *arguments);
bool qm_jinja_apply_test(jinja *j, jinja_text name, jinja_value input,
                         const jinja_arguments *arguments);

/* In access.c: x.name, x[key], and x[first:end:step]. */
jinja_value qm_jinja_attribute(jinja *j, jinja_value object, jinja_value name);
jinja_value qm_jinja_subscript(jinja *j, jinja_value object, jinja_value key);
jinja_value qm_jinja_take_slice(jinja *j, jinja_value object, const jinja_value bounds[3]);

/* In operators.c. */
jinja_value qm_jinja_operate(jinja *j, jinja_text sign, jinja_value left, jinja_value right);

/* In evaluate.c. */
jinja_value qm_jinja_evaluate(jinja *j, const jinja_node *node, const jinja_scope *scope);

/* In execute.c: runs statements in a scope of their own, and returns what they write. */
jinja_scope *qm_jinja_new_scope(jinja *j, const jinja_scope *outer);
jinja_text qm_jinja_execute(jinja *j, const jinja_node *body, jinja_scope *scope);

#endif
