#include "backend/hexagon/table.h"

#include "backend/hexagon/protocol.h"

/* HVX multiplies unsigned codes, so levels that are signed bytes are raised by 128. */
static qm_activation_format activations_for(const qm_format *format) {
    const bool signed_levels = format->codebook != NULL || format->codes.low.width == 8;
    return (qm_activation_format){
        .block_size = format->block_size == QM_HVX_CHUNK ? QM_HVX_CHUNK : 32,
        .rotated = format->rotated,
        .group_size = (uint32_t)qm_hvx_group_size(format),
        .code_bias = signed_levels ? 128 : format->codes.bias,
        .has_mins = qm_format_has_offset(format),
    };
}

static qm_matmul_code describe_format(const qm_format *format) {
    return (qm_matmul_code){
        .type = format->type,
        .lanes = QM_HVX_LANES,
        .block_size = QM_HVX_CHUNK,
        .block_bytes = QM_HVX_CHUNK / format->block_size * format->block_bytes,
        .activations = activations_for(format),
        .activation_bytes = sizeof(qm_hvx_chunk),
    };
}

static void name_entry(qm_kernel *entry, const char *family) {
    const bool typed = entry->type != QM_EVERY_TYPE;
    __builtin_snprintf(entry->name, sizeof entry->name, "%s/%s%s%s", family, qm_op_name(entry->op),
                       typed ? "/" : "", typed ? qm_format_of(entry->type)->name : "");
}

void qm_dsp_table_fill(qm_dsp_table *table, const qm_vector_code *vectors) {
    for (size_t i = 0, count = 0; count < QM_HVX_FORMATS; i++) {
        if (qm_format_at(i)->block_size > 1) {
            table->matmuls[count++] = describe_format(qm_format_at(i));
        }
    }
    qm_kernel *entry = table->entries;
    for (uint32_t op = 0; op < QM_OP_KINDS; op++, entry++) {
        for (size_t i = 0; qm_op_is_matmul(op) && i < QM_HVX_FORMATS; i++, entry++) {
            const qm_matmul_code *code = &table->matmuls[i];
            *entry = (qm_kernel){.op = op, .type = code->type, .lanes = QM_HVX_LANES};
            entry->activations = code->activations;
            entry->schedule = &qm_dma_schedule;
            entry->code = code;
            name_entry(entry, "hvx");
        }
        *entry = (qm_kernel){.op = op, .type = QM_EVERY_TYPE, .lanes = QM_EVERY_LAYOUT};
        if (qm_op_is_matmul(op)) {
            entry->slow = true;
            entry->schedule = &qm_dequantizing_schedule;
            name_entry(entry, "generic");
        } else if (op == QM_OP_TASK) {
            name_entry(entry, "user");
        } else {
            entry->schedule = qm_vector_schedule_of(op);
            entry->unusable = entry->schedule ? NULL : "the DSP has no kernel for this op";
            entry->code = vectors;
            name_entry(entry, "scalar");
        }
    }
}

qm_status qm_dsp_limits(uint32_t workers, size_t vtcm_bytes, qm_limits *limits) {
    enum { L1_BYTES = 32 << 10 };
    if (workers == 0 || workers > QM_DSP_MOST_WORKERS) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP takes 1 to %d workers", QM_DSP_MOST_WORKERS);
    }
    QM_TRY(qm_check_scratch(vtcm_bytes, workers));
    *limits = (qm_limits){.threads = workers, .l1_bytes = L1_BYTES, .l2_bytes = QM_DSP_L2_BYTES};
    qm_limits_set_scratch(limits, vtcm_bytes);
    limits->shared_bytes = qm_round_down(limits->shared_bytes, QM_HVX_BYTES);
    limits->private_bytes = qm_round_down(limits->private_bytes, QM_HVX_BYTES);
    return QM_OK;
}
