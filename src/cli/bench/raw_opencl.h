/* OpenCL with no runtime around it, to compare launches with. */
#ifndef QM_CLI_BENCH_RAW_OPENCL_H
#define QM_CLI_BENCH_RAW_OPENCL_H

#include <qmill/device.h>

bool cli_is_opencl(const qm_device *device);

/* Enqueues the device's last addition, of `floats` elements, again and again on a queue of its own.
 * Each enqueue returns an event. The time includes the wait for the last. */
qm_status cli_time_raw_enqueues(qm_device *device, size_t floats, size_t launches,
                                double *microseconds);

#endif
