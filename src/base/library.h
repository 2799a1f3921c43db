/* Opening a driver's library at run time. */
#ifndef QM_BASE_LIBRARY_H
#define QM_BASE_LIBRARY_H

#include <qmill/status.h>

/* Opens the first of `files` that there is, and fills a struct of function pointers in the order of
 * `symbols`. Both lists end with NULL. Drivers start threads, so a library stays open for good. */
qm_status qm_library_bind(const char *const *files, const char *const *symbols, void *functions);

#endif
