/* From TTIR to C: the passes in their order, with their switches and dumps. */
#ifndef QM_COMPILER_PIPELINE_H
#define QM_COMPILER_PIPELINE_H

#include "compiler/target.h"

#include <qmill/compiler.h>

typedef enum ir_product { IR_PRODUCT_IR, IR_PRODUCT_C } ir_product;

typedef struct ir_job {
    const char *source;
    size_t length;
    ir_options machine;
    qm_compile_options options;
    const char *only_passes; /* instead of the whole pipeline: comma-separated, in this order */
    ir_product product;
} ir_job;

/* The caller frees `text`. */
qm_status ir_translate(const ir_job *job, char **text);

#endif
