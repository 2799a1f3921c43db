#include "model/decoder/pool.h"

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

qm_status qm_pool_add(qm_page_pool *pool, qm_tensor *tensor) {
    qm_tensor **tensors = reallocarray(pool->tensors, pool->tensor_count + 1, sizeof(qm_tensor *));
    QM_TRY(tensors ? QM_OK : qm_out_of_memory());
    pool->tensors = tensors;
    tensors[pool->tensor_count++] = tensor;
    return QM_OK;
}

void qm_pool_release(qm_page_pool *pool) {
    for (size_t i = 0; i < pool->tensor_count; i++) {
        qm_buffer_release(pool->tensors[i]->buffer);
    }
    free(pool->tensors);
    free(pool->holders);
}

size_t qm_pool_page_bytes(const qm_page_pool *pool) {
    size_t bytes = 0;
    for (size_t i = 0; i < pool->tensor_count; i++) {
        bytes += pool->tensors[i]->stride[3];
    }
    return bytes;
}

static qm_op copy_op(const qm_tensor *to, const qm_tensor *from) {
    return (qm_op){sizeof(qm_op), QM_OP_COPY, to, {from}, .label = "cache_copy"};
}

/* The old buffer goes before the next is made, so growing needs little more than the new size. */
static qm_status move_tensor(qm_device *device, qm_tensor *tensor, size_t pages) {
    qm_tensor moved = *tensor;
    QM_TRY(qm_buffer_create(device, pages * tensor->stride[3], &moved.buffer));
    if (tensor->buffer != NULL) {
        const qm_op copy = copy_op(&moved, tensor);
        const qm_status status = qm_op_run(device, &copy);
        if (status != QM_OK) {
            qm_buffer_release(moved.buffer);
            return status;
        }
    }
    qm_buffer_release(tensor->buffer);
    *tensor = moved;
    return QM_OK;
}

/* After a failure the pool has its old pages, though some of its buffers may be larger. */
static qm_status resize(qm_page_pool *pool, size_t pages) {
    uint32_t *holders = realloc(pool->holders, pages * sizeof *holders);
    QM_TRY(holders ? QM_OK : qm_out_of_memory());
    memset(holders + pool->pages, 0, (pages - pool->pages) * sizeof *holders);
    pool->holders = holders;
    for (size_t i = 0; i < pool->tensor_count; i++) {
        QM_TRY(move_tensor(pool->device, pool->tensors[i], pages));
    }
    for (size_t i = 0; i < pool->tensor_count; i++) {
        pool->tensors[i]->shape[3] = pages;
    }
    pool->free_pages += pages - pool->pages;
    pool->pages = pages;
    return QM_OK;
}

/* Growing by a quarter keeps both the cost of moving and the memory to spare small. */
qm_status qm_pool_make_room(qm_page_pool *pool, size_t free_pages) {
    if (free_pages <= pool->free_pages) {
        return QM_OK;
    }
    const size_t least = pool->pages - pool->free_pages + free_pages;
    const size_t ample = qm_min(pool->pages + pool->pages / 4, pool->most_pages);
    const qm_status status = resize(pool, qm_max(least, ample));
    return status == QM_ERR_MEMORY && ample > least ? resize(pool, least) : status;
}

void qm_pool_hold(qm_page_pool *pool, int32_t page) {
    pool->free_pages -= pool->holders[page] == 0;
    pool->holders[page]++;
}

void qm_pool_let_go(qm_page_pool *pool, int32_t page) {
    pool->holders[page]--;
    pool->free_pages += pool->holders[page] == 0;
}

/* The lowest, so that the high ones stay untouched, and cost a CPU no memory. */
int32_t qm_pool_take(qm_page_pool *pool) {
    int32_t page = 0;
    while (pool->holders[page] != 0) {
        page++;
    }
    qm_pool_hold(pool, page);
    return page;
}

static qm_tensor one_page(const qm_tensor *tensor, int32_t page) {
    qm_tensor view = *tensor;
    view.offset = (size_t)page * view.stride[3];
    view.shape[3] = 1;
    return view;
}

static qm_status copy_page(const qm_page_pool *pool, int32_t from, int32_t to,
                           qm_program **program) {
    QM_TRY(qm_program_create(pool->device, program));
    for (size_t i = 0; i < pool->tensor_count; i++) {
        const qm_tensor source = one_page(pool->tensors[i], from);
        const qm_tensor target = one_page(pool->tensors[i], to);
        const qm_op copy = copy_op(&target, &source);
        QM_TRY(qm_program_add(*program, &copy));
    }
    return qm_program_run(*program);
}

qm_status qm_pool_unshare(qm_page_pool *pool, int32_t *page) {
    const int32_t copy = qm_pool_take(pool);
    qm_program *program = NULL;
    const qm_status status = copy_page(pool, *page, copy, &program);
    qm_program_release(program);
    if (status != QM_OK) {
        qm_pool_let_go(pool, copy);
        return status;
    }
    qm_pool_let_go(pool, *page);
    *page = copy;
    return QM_OK;
}
