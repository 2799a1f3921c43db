/* Which CPUs a device's threads run on. */
#ifndef QM_BACKEND_CPU_PLACEMENT_H
#define QM_BACKEND_CPU_PLACEMENT_H

#include "base/system.h"

#include <qmill/status.h>

/* Those that this thread may run on; or with a hexadecimal `mask`, those that it names. */
qm_status qm_allowed_cpus(const char *mask, qm_cpu_set *allowed);

/* Gives a thread the performance CPUs of one NUMA node, among which the system may still move it.
 * Neighbouring threads, whose weights are neighbours too, get the same node. Returns false if that
 * is all the allowed CPUs, so that there is no need to bind it. */
bool qm_place_thread(const qm_topology *topology, uint32_t thread, uint32_t threads,
                     qm_cpu_set *cpus);

#endif
