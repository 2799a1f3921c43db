/* Loading weights: the team packs them into a slab, or else they are read in place. */
#include "backend/cpu/cpu.h"
#include "base/system.h"
#include "runtime/queue.h"
#include "stage/matmul_code.h"

enum {
    PACKING_STEP_BYTES = 2 << 20, /* a mapping's pages are let go after about this many */
    SOLO_PACKING_BYTES = 64 << 10,
};

typedef struct packing {
    const qm_buffer *buffer;
    const qm_matmul_code *code;
    const uint8_t *plain;
    bool mapped;
} packing;

/* Packs some panels of one matrix. Those that only pad it stay zero. */
static void pack_panels(const packing *job, size_t matrix, size_t first, size_t end) {
    const qm_operand *weights = &job->buffer->packed;
    const qm_packing layout = qm_packing_of(weights);
    const size_t rows = weights->shape[1];
    const size_t row_bytes = qm_operand_row_bytes(weights);
    const uint8_t *plain = job->plain + matrix * rows * row_bytes;
    uint8_t *packed = job->buffer->region.address + matrix * layout.matrix_bytes;
    for (size_t panel = first; panel < end; panel++) {
        const size_t row = panel * layout.lanes;
        job->code->pack(plain + row * row_bytes, row_bytes, rows - row, row_bytes,
                        packed + panel * layout.panel_bytes);
    }
    if (job->mapped) {
        const size_t first_row = first * layout.lanes;
        qm_system_release_mapped(plain + first_row * row_bytes,
                                 (qm_min(rows, end * layout.lanes) - first_row) * row_bytes);
    }
}

/* A worker packs the rows that will be its share of a product. The system puts a page on the NUMA
 * node that first touches it. */
static void pack_share(const packing *job, uint32_t worker, uint32_t workers) {
    const qm_operand *weights = &job->buffer->packed;
    const size_t panels = qm_div_up(weights->shape[1], weights->lanes);
    const size_t start = qm_share_start(panels, worker, workers);
    const size_t end = qm_share_start(panels, worker + 1, workers);
    const size_t step = qm_div_up(PACKING_STEP_BYTES, qm_packing_of(weights).panel_bytes);
    for (size_t matrix = 0; matrix < weights->shape[2] * weights->shape[3]; matrix++) {
        for (size_t first = start; first < end; first += step) {
            pack_panels(job, matrix, first, qm_min(end, first + step));
        }
    }
}

static qm_status pack_task(qm_worker *worker, const void *arguments) {
    pack_share(arguments, qm_worker_index(worker), qm_worker_count(worker));
    return QM_OK;
}

static qm_status pack(const packing *job, size_t plain_bytes) {
    if (plain_bytes <= SOLO_PACKING_BYTES || qm_in_task) {
        pack_share(job, 0, 1);
        return QM_OK;
    }
    const qm_op op = {
        .size = sizeof op,
        .kind = QM_OP_TASK,
        .label = "pack weights",
        .task = pack_task,
        .arguments = job,
        .argument_bytes = sizeof *job,
    };
    QM_TRY(qm_op_run(job->buffer->device, &op));
    if (job->mapped) { /* a fault maps its neighbours too, some of which were already let go */
        qm_system_release_mapped(job->plain, plain_bytes);
    }
    return QM_OK;
}

static qm_status read_in_place(qm_buffer *buffer, const void *data, size_t bytes, uint32_t flags) {
    if (flags & QM_WEIGHTS_MUST_PACK) {
        return QM_FAIL(QM_ERR_MEMORY, "the weights cannot be packed");
    }
    return qm_cpu_wrap(buffer, (void *)data, bytes);
}

qm_status qm_cpu_load_weights(qm_buffer *buffer, const qm_operand *shape, const void *data,
                              uint32_t flags) {
    const size_t plain_bytes = qm_operand_span(shape);
    const qm_kernel *packer = qm_table_packer(&buffer->device->table, shape->type);
    if (packer == NULL || plain_bytes == 0 || (flags & QM_WEIGHTS_IN_PLACE)) {
        return read_in_place(buffer, data, plain_bytes, flags);
    }
    qm_operand packed = *shape;
    packed.lanes = packer->lanes;
    const size_t bytes = qm_operand_span(&packed);
    qm_slab *slab = NULL;
    uint8_t *memory = qm_slab_take(buffer->device, bytes, &slab);
    if (memory == NULL) {
        return read_in_place(buffer, data, plain_bytes, flags);
    }
    buffer->packed = packed;
    buffer->owner = slab;
    buffer->region = (qm_region){.address = memory, .bytes = bytes};
    const qm_status status =
        pack(&(packing){buffer, packer->code, data, flags & QM_WEIGHTS_MAPPED}, plain_bytes);
    if (status != QM_OK) {
        qm_cpu_release(buffer);
    }
    return status;
}
