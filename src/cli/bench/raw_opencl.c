#include "cli/bench/raw_opencl.h"

#include "backend/gpu/drivers/opencl.h"
#include "backend/gpu/gpu.h"
#include "base/clock.h"

bool cli_is_opencl(const qm_device *device) {
    return device->backend == &qm_opencl_backend;
}

static qm_status enqueue_all(const qm_opencl *cl, cl_command_queue queue, cl_kernel kernel,
                             size_t threads, size_t floats, size_t launches) {
    const size_t all_threads = qm_round_up(floats, threads);
    for (size_t i = 0; i < launches; i++) {
        cl_event event = NULL;
        QM_TRY(qm_opencl_check(
            cl->api.enqueue(queue, kernel, 1, NULL, &all_threads, &threads, 0, NULL, &event),
            "clEnqueueNDRangeKernel"));
        cl->api.event_release(event);
    }
    return qm_opencl_check(cl->api.finish(queue), "clFinish");
}

/* The kernel still holds the arguments of the device's last addition, so none are set here. */
qm_status cli_time_raw_enqueues(qm_device *device, size_t floats, size_t launches,
                                double *microseconds) {
    qm_gpu *gpu = qm_gpu_of(device);
    const qm_opencl *cl = gpu->context;
    const qm_gpu_recipe recipe = qm_gpu_recipe_for(QM_GPU_ADD, gpu->arch);
    void *kernel = NULL;
    QM_TRY(qm_gpu_function(gpu, &recipe, &kernel));
    cl_int result = CL_SUCCESS;
    cl_command_queue queue = cl->api.queue_create(cl->context, cl->device, 0, &result);
    QM_TRY(qm_opencl_check(result, "clCreateCommandQueue"));
    const double start = qm_seconds_now();
    const qm_status status = enqueue_all(cl, queue, kernel, recipe.shape.threads, floats, launches);
    *microseconds = 1e6 * (qm_seconds_now() - start) / (double)launches;
    cl->api.queue_release(queue);
    return status;
}
