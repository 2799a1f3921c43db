/* Large zeroed allocations, on huge pages where the system has them. */
#ifndef QM_BASE_PAGES_H
#define QM_BASE_PAGES_H

#include <stddef.h>

enum { QM_HUGE_PAGE = 2 << 20 };

/* Aligned to a cache line at least. NULL if there is no memory. */
void *qm_pages_allocate(size_t bytes);
void qm_pages_free(void *memory, size_t bytes);

#endif
