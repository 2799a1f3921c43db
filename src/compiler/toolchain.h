/* The system's C compiler, behind the disk cache. */
#ifndef QM_COMPILER_TOOLCHAIN_H
#define QM_COMPILER_TOOLCHAIN_H

#include "base/cache.h"
#include "compiler/target.h"

typedef enum ir_artefact { IR_SHARED_OBJECT, IR_ASSEMBLY } ir_artefact;

/* Finds what `source` compiles to in the cache. It starts a process only if that is missing, or if
 * it is to compile `afresh`. */
qm_status ir_build(const char *source, const ir_target *target, ir_artefact artefact, bool afresh,
                   qm_cache_entry *built);

#endif
