/* The OpenCL driver's state, which `qmill bench launch` also uses for its raw enqueues. */
#ifndef QM_BACKEND_GPU_DRIVERS_OPENCL_H
#define QM_BACKEND_GPU_DRIVERS_OPENCL_H

#include "backend/gpu/drivers/abi/opencl.h"
#include "backend/gpu/drivers/library.h"

#include <pthread.h>

#define QM_OPENCL_FUNCTIONS(F)                                                                     \
    F(platforms, clGetPlatformIDs)                                                                 \
    F(devices, clGetDeviceIDs)                                                                     \
    F(device_info, clGetDeviceInfo)                                                                \
    F(context_create, clCreateContext)                                                             \
    F(context_release, clReleaseContext)                                                           \
    F(queue_create, clCreateCommandQueue)                                                          \
    F(queue_release, clReleaseCommandQueue)                                                        \
    F(flush, clFlush)                                                                              \
    F(finish, clFinish)                                                                            \
    F(buffer_create, clCreateBuffer)                                                               \
    F(buffer_release, clReleaseMemObject)                                                          \
    F(fill, clEnqueueFillBuffer)                                                                   \
    F(write, clEnqueueWriteBuffer)                                                                 \
    F(read, clEnqueueReadBuffer)                                                                   \
    F(program_from_source, clCreateProgramWithSource)                                              \
    F(program_from_binary, clCreateProgramWithBinary)                                              \
    F(program_build, clBuildProgram)                                                               \
    F(program_info, clGetProgramInfo)                                                              \
    F(build_info, clGetProgramBuildInfo)                                                           \
    F(program_release, clReleaseProgram)                                                           \
    F(kernel_create, clCreateKernel)                                                               \
    F(kernel_info, clGetKernelWorkGroupInfo)                                                       \
    F(set_argument, clSetKernelArg)                                                                \
    F(kernel_release, clReleaseKernel)                                                             \
    F(enqueue, clEnqueueNDRangeKernel)                                                             \
    F(barrier, clEnqueueBarrierWithWaitList)                                                       \
    F(event_info, clGetEventInfo)                                                                  \
    F(event_time, clGetEventProfilingInfo)                                                         \
    F(event_wait, clWaitForEvents)                                                                 \
    F(event_release, clReleaseEvent)

typedef struct qm_opencl {
    struct {
        QM_OPENCL_FUNCTIONS(QM_LIBRARY_MEMBER)
    } api;
    cl_device_id device;
    cl_context context;
    size_t largest_buffer;
    char build_options[64];
    pthread_mutex_t launch_lock; /* a kernel holds its arguments, so threads must take turns */
} qm_opencl;

qm_status qm_opencl_check(cl_int result, const char *call);

#endif
