#include "cli/bench/operands.h"

#include "base/clock.h"
#include "base/common.h"
#include "base/random.h"
#include "format/format.h"
#include "op/check/fill.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_RUNS = 1024 };

qm_status cli_weight_pool_make(qm_type type, cli_weight_pool *pool) {
    *pool = (cli_weight_pool){.random = 1};
    QM_TRY(qm_row_size(type, CLI_RUN_SIZE, &pool->run_bytes));
    pool->runs = malloc(POOL_RUNS * pool->run_bytes);
    if (pool->runs == NULL) {
        return qm_out_of_memory();
    }
    if (qm_type_readable(type) && !qm_type_supported(type)) {
        const qm_case_operand runs = qm_case_tensor(type, CLI_RUN_SIZE, POOL_RUNS, 1);
        qm_case_fill(&runs, &pool->random, pool->runs);
        return QM_OK;
    }
    for (size_t run = 0; run < POOL_RUNS; run++) {
        float values[CLI_RUN_SIZE];
        for (size_t i = 0; i < CLI_RUN_SIZE; i++) {
            const double radius = sqrt(-2 * log(1 - qm_random_unit(&pool->random)));
            values[i] = (float)(0.02 * radius * cos(2 * M_PI * qm_random_unit(&pool->random)));
        }
        QM_TRY(qm_encode_row(type, values, CLI_RUN_SIZE, pool->runs + run * pool->run_bytes));
    }
    return QM_OK;
}

void cli_weight_pool_draw(cli_weight_pool *pool, uint8_t *weights, size_t bytes) {
    for (size_t at = 0; at < bytes; at += pool->run_bytes) {
        const size_t run = qm_random_below(&pool->random, POOL_RUNS);
        memcpy(weights + at, pool->runs + run * pool->run_bytes,
               qm_min(pool->run_bytes, bytes - at));
    }
}

void cli_weight_pool_free(cli_weight_pool *pool) {
    free(pool->runs);
}

size_t cli_operands_most_tokens(const cli_operands *operands) {
    size_t tokens = 1;
    for (size_t i = 0; i < operands->batch_count; i++) {
        tokens = qm_max(tokens, operands->batches[i]);
    }
    return tokens;
}

qm_status cli_operands_make_activations(cli_operands *operands, qm_device *device) {
    const size_t tokens = cli_operands_most_tokens(operands);
    const size_t count = tokens * operands->depth;
    QM_TRY(qm_buffer_create(device, tokens * operands->rows * sizeof(float), &operands->out));
    QM_TRY(qm_buffer_create(device, count * sizeof(float), &operands->x));
    float *values = malloc(count * sizeof *values);
    if (values == NULL) {
        return qm_out_of_memory();
    }
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++) {
        values[i] = qm_random_signed(&random);
    }
    const qm_status status = qm_buffer_write(operands->x, 0, values, count * sizeof *values);
    free(values);
    return status;
}

qm_tensor cli_operands_input(const cli_operands *operands, size_t tokens) {
    return qm_tensor_view(operands->x, 0, QM_TYPE_F32, operands->depth, tokens, 1);
}

qm_tensor cli_operands_output(const cli_operands *operands, size_t tokens) {
    return qm_tensor_view(operands->out, 0, QM_TYPE_F32, operands->rows, tokens, 1);
}

size_t cli_matrices_to_fill(size_t total_bytes, size_t matrix_bytes) {
    return qm_clamp(qm_div_up(total_bytes, matrix_bytes), 1, CLI_MOST_MATRICES);
}

static void release_weights(cli_operands *operands) {
    while (operands->matrix_count > 0) {
        qm_buffer_release(operands->matrices[--operands->matrix_count].buffer);
    }
    free(operands->plain);
    operands->plain = NULL;
}

qm_status cli_operands_make_weights(cli_operands *operands, qm_device *device, qm_type type,
                                    size_t total_bytes) {
    release_weights(operands);
    qm_gguf_tensor tensor = {
        .type = type, .dims = 2, .shape = {operands->depth, operands->rows, 1, 1}};
    QM_TRY(qm_row_size(type, operands->depth, &tensor.bytes));
    tensor.bytes *= operands->rows;
    const size_t count = cli_matrices_to_fill(total_bytes, tensor.bytes);
    operands->plain = malloc(count * tensor.bytes);
    cli_weight_pool pool = {0};
    qm_status status = operands->plain ? cli_weight_pool_make(type, &pool) : qm_out_of_memory();
    for (size_t i = 0; status == QM_OK && i < count; i++) {
        uint8_t *matrix = operands->plain + i * tensor.bytes;
        cli_weight_pool_draw(&pool, matrix, tensor.bytes);
        tensor.data = matrix;
        status = qm_weights_load(device, &tensor, 0, &operands->matrices[i]);
        operands->matrix_count += status == QM_OK;
    }
    cli_weight_pool_free(&pool);
    return status;
}

qm_status cli_operands_explain(const cli_operands *operands, const cli_product *product,
                               qm_plan *plan) {
    const qm_tensor x = cli_operands_input(operands, product->tokens);
    const qm_tensor out = cli_operands_output(operands, product->tokens);
    const qm_op op = {
        sizeof op, QM_OP_MATMUL, &out, {operands->matrices, &x}, .tile = product->tile};
    return qm_op_explain(product->device, &op, plan);
}

qm_status cli_operands_time(cli_operands *operands, const cli_product *product,
                            double least_seconds, double *seconds) {
    const qm_tensor x = cli_operands_input(operands, product->tokens);
    const qm_tensor out = cli_operands_output(operands, product->tokens);
    const double start = qm_seconds_now();
    size_t products = 0;
    do {
        const qm_tensor *weights =
            &operands->matrices[operands->next_matrix++ % operands->matrix_count];
        const qm_op op = {sizeof op, QM_OP_MATMUL, &out, {weights, &x}, .tile = product->tile};
        QM_TRY(qm_op_run(product->device, &op));
        products++;
    } while (qm_seconds_now() - start < least_seconds);
    *seconds = (qm_seconds_now() - start) / (double)products;
    return QM_OK;
}

void cli_operands_free(cli_operands *operands) {
    release_weights(operands);
    qm_buffer_release(operands->x);
    qm_buffer_release(operands->out);
    free(operands->batches);
}

qm_status cli_parse_types(const char *list, qm_type types[CLI_MOST_TYPES], size_t *count) {
    for (*count = 0; list == NULL && qm_format_at(*count) != NULL; ++*count) {
        types[*count] = qm_format_at(*count)->type;
    }
    while (list != NULL && *list != '\0') {
        if (*count == CLI_MOST_TYPES) {
            return QM_FAIL(QM_ERR_ARGUMENT, "--type takes up to %d types", CLI_MOST_TYPES);
        }
        char name[32];
        const size_t length = strcspn(list, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        QM_TRY(qm_type_from_name(name, &types[(*count)++]));
        list += length + (list[length] == ',');
    }
    return QM_OK;
}
