/* Stands in for the compiler in a build with QMILL_COMPILER off. */
#include "base/common.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain.h"

static qm_status refuse(void) {
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "this qmill was built with QMILL_COMPILER=OFF, so it cannot compile kernels; it "
                   "can load those that another build has compiled");
}

qm_status ir_translate(const ir_job *job, char **text) {
    (void)job;
    *text = NULL;
    return refuse();
}

qm_status ir_build(const char *source, const ir_target *target, ir_artefact artefact, bool afresh,
                   qm_cache_entry *built) {
    (void)source;
    (void)target;
    (void)artefact;
    (void)afresh;
    (void)built;
    return refuse();
}
