/* The one-call matmuls. */
#include "backend/cpu/cpu.h"
#include "op/reference.h"
#include "op/validate.h"

#include <qmill/matmul.h>

#include <stdlib.h>

enum { WEIGHTS, X, OUT, OPERANDS };

/* A product as an op, with stand-in buffers for the caller's memory. */
typedef struct product_op {
    qm_product product;
    qm_buffer buffers[OPERANDS];
    qm_tensor tensors[OPERANDS];
    qm_op op;
} product_op;

static qm_status describe(const qm_product *given, product_op *p) {
    QM_TRY(qm_check_pointer(given, "product"));
    QM_TRY(qm_read_sized(&p->product, sizeof p->product, given, "qm_product"));
    const qm_product *product = &p->product;
    p->tensors[WEIGHTS] = qm_tensor_view(NULL, 0, product->type, product->depth, product->rows, 1);
    p->tensors[X] = qm_tensor_view(NULL, 0, QM_TYPE_F32, product->depth, product->tokens, 1);
    p->tensors[OUT] = qm_tensor_view(NULL, 0, QM_TYPE_F32, product->rows, product->tokens, 1);
    p->op = (qm_op){
        .size = sizeof p->op,
        .kind = QM_OP_MATMUL,
        .out = &p->tensors[OUT],
        .in = {&p->tensors[WEIGHTS], &p->tensors[X]},
        .tile = product->tile,
    };
    return QM_OK;
}

/* The buffers live on the stack: their first reference is never dropped. */
static qm_status attach_memory(qm_device *device, product_op *p) {
    static const char *const names[OPERANDS] = {"weights", "x", "out"};
    const void *const memory[OPERANDS] = {p->product.weights, p->product.x, p->product.out};
    for (size_t i = 0; i < OPERANDS; i++) {
        const qm_operand operand = qm_operand_of(&p->tensors[i]);
        QM_TRY(qm_validate_shape(&operand, names[i]));
        const qm_region region = {.address = (uint8_t *)memory[i],
                                  .bytes = qm_operand_span(&operand)};
        QM_TRY(region.bytes > 0 ? qm_check_pointer(memory[i], names[i]) : QM_OK);
        p->buffers[i] = (qm_buffer){.device = device, .references = 1, .region = region};
        p->tensors[i].buffer = &p->buffers[i];
    }
    return QM_OK;
}

static qm_status multiply(qm_device *device, const qm_product *product) {
    product_op p;
    QM_TRY(qm_cpu_check(device));
    QM_TRY(describe(product, &p));
    QM_TRY(attach_memory(device, &p));
    return qm_op_run(device, &p.op);
}

qm_status qm_matmul(qm_device *device, const qm_product *product) {
    if (device != NULL) {
        return multiply(device, product);
    }
    QM_TRY(qm_device_open(NULL, NULL, &device));
    const qm_status status = multiply(device, product);
    qm_device_close(device);
    return status;
}

qm_status qm_matmul_explain(qm_device *device, const qm_product *product, qm_plan *plan) {
    product_op p;
    QM_TRY(describe(product, &p));
    return qm_op_explain(device, &p.op, plan);
}

qm_status qm_matmul_reference(const qm_product *product) {
    product_op p;
    QM_TRY(describe(product, &p));
    QM_TRY(attach_memory(NULL, &p));
    const qm_op_desc desc = {
        .kind = QM_OP_MATMUL,
        .out = qm_operand_of(&p.tensors[OUT]),
        .in = {qm_operand_of(&p.tensors[WEIGHTS]), qm_operand_of(&p.tensors[X])},
    };
    QM_TRY(qm_validate_op(&desc));
    const size_t rows = p.product.rows;
    qm_exact *sums = calloc(qm_max(1, rows), sizeof *sums);
    if (sums == NULL) {
        return qm_out_of_memory();
    }
    const qm_bound_op op = {.desc = &desc, .in = {p.product.weights, (const uint8_t *)p.product.x}};
    for (size_t token = 0; token < p.product.tokens; token++) {
        qm_reference_row(&op, &(qm_activation_format){0}, QM_OUT, token, sums);
        for (size_t row = 0; row < rows; row++) {
            p.product.out[token * rows + row] = (float)sums[row].value;
        }
    }
    free(sums);
    return QM_OK;
}

qm_status qm_matmul_prepare(qm_device *device, const qm_product *product, uint32_t threads,
                            void *scratch, size_t scratch_bytes, qm_job **job) {
    product_op p;
    QM_TRY(describe(product, &p));
    QM_TRY(attach_memory(device, &p));
    return qm_op_prepare(device, &p.op, threads, scratch, scratch_bytes, job);
}
