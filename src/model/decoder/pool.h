/* Pages of a context's memory. Page n of a pool is page n of each of its tensors, along their last
 * dimension. Several sequences may hold one page. */
#ifndef QM_MODEL_DECODER_POOL_H
#define QM_MODEL_DECODER_POOL_H

#include <qmill/op.h>

typedef struct qm_page_pool {
    qm_device *device;
    qm_tensor **tensors; /* each in a buffer of its own, which the pool makes */
    size_t tensor_count;

    size_t pages;
    size_t most_pages; /* that could ever be held at once */
    size_t free_pages;
    uint32_t *holders; /* for each page, how many hold it */
} qm_page_pool;

/* Only before the pool has pages. The tensor must outlive it. */
qm_status qm_pool_add(qm_page_pool *pool, qm_tensor *tensor);
void qm_pool_release(qm_page_pool *pool);

size_t qm_pool_page_bytes(const qm_page_pool *pool);

/* Makes this many pages free. If it must grow for that, the tensors get new buffers. */
qm_status qm_pool_make_room(qm_page_pool *pool, size_t free_pages);

/* Holds a page, of which there must be a free one. A page that was never used has zeros. */
int32_t qm_pool_take(qm_page_pool *pool);
void qm_pool_hold(qm_page_pool *pool, int32_t page);
void qm_pool_let_go(qm_page_pool *pool, int32_t page);

/* Lets a page go, and replaces it by a copy, for which there must be a free one. */
qm_status qm_pool_unshare(qm_page_pool *pool, int32_t *page);

#endif
