/* The cases that the sweep tries on an entry of a kernel table. */
#ifndef QM_CLI_CHECK_CASE_H
#define QM_CLI_CHECK_CASE_H

#include "op/def.h"
#include "plan/table.h"

#include <qmill/plan.h>

/* The table entry that cases are being made for. */
typedef struct check_subject check_subject;

/* How the entry would run a case. Its tile sides are at least 1. */
qm_plan check_probe(const check_subject *subject, const qm_case *c);

/* Runs a case and reports it, under a name that is unique within the entry. */
void check_try(check_subject *subject, const qm_case *c, const char *name, ...)
    __attribute__((format(printf, 3, 4)));

/* The cases of an op's definition, at many sizes. `type` is that of its weights, if it has any. */
void check_defined_cases(check_subject *subject, qm_op_kind kind, qm_type type);

/* The ops that are cut into tiles get cases at the edges of the entry's own tiles. */
void check_matmul_cases(check_subject *subject, const qm_kernel *entry, qm_type type);
void check_attention_cases(check_subject *subject, bool on_cpu);

void check_task_cases(check_subject *subject);

#endif
