/* Loads a Triton kernel that was compiled beforehand, and launches it on a stream:
 *
 *     qmill compile examples/scale.ttir -o scale.so
 *     launch scale.so
 *
 * With --target hexagon-sim, `launch scale.so hexagon-sim` runs it on the DSP.
 */
#include <qmill/qmill.h>

#include <stdio.h>

enum { COUNT = 5000, BLOCK = 1024 /* the elements of one instance, as in scale.ttir */ };

static float values[COUNT];

static qm_status scale(qm_function *function, qm_stream *stream, qm_buffer *buffer, double factor) {
    const uint32_t grid[3] = {(COUNT + BLOCK - 1) / BLOCK, 1, 1};
    const qm_argument arguments[] = {{buffer, .offset = 0}, {.real = factor}, {.integer = COUNT}};
    return qm_function_launch(function, stream, grid, arguments, 3);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("Usage: launch KERNEL.so [DEVICE]\n", stderr);
        return 2;
    }
    for (int i = 0; i < COUNT; i++) {
        values[i] = (float)i;
    }
    qm_device *device = NULL;
    qm_function *function = NULL;
    qm_stream *stream = NULL;
    qm_buffer *buffer = NULL;
    const bool ran = qm_device_open(argc > 2 ? argv[2] : "cpu", NULL, &device) == QM_OK &&
                     qm_function_load(device, argv[1], &function) == QM_OK &&
                     qm_stream_create(device, &stream) == QM_OK &&
                     qm_buffer_create(device, sizeof values, &buffer) == QM_OK &&
                     qm_buffer_write(buffer, 0, values, sizeof values) == QM_OK &&
                     scale(function, stream, buffer, 3) == QM_OK &&
                     scale(function, stream, buffer, 0.5) == QM_OK &&
                     qm_stream_synchronize(stream) == QM_OK &&
                     qm_buffer_read(buffer, 0, values, sizeof values) == QM_OK;
    qm_buffer_release(buffer);
    qm_stream_release(stream);
    qm_function_release(function);
    qm_device_close(device);
    if (!ran) {
        fprintf(stderr, "launch: %s\n", qm_last_error());
        return 1;
    }
    int right = 0;
    for (int i = 0; i < COUNT; i++) {
        right += values[i] == (float)i * 1.5F;
    }
    printf("%d of %d values are right\n", right, COUNT);
    return right == COUNT ? 0 : 1;
}
