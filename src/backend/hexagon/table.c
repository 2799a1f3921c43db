#include "backend/hexagon/table.h"

#include "backend/hexagon/protocol.h"

static qm_activation_format activations_for(const qm_format *format) {
    return (qm_activation_format){
        .block_size = format->block_size == QM_HVX_CHUNK ? QM_HVX_CHUNK : 32,
        .rotated = format->rotated,
        .group_size = (uint32_t)qm_hvx_group_size(format),
        .code_bias = qm_hvx_code_bias(format),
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

static bool runs_on_hvx(qm_op_kind op) {
    return op == QM_OP_ATTENTION || op == QM_OP_RMS_NORM || op == QM_OP_ROPE ||
           op == QM_OP_SWIGLU || op == QM_OP_GATE || op == QM_OP_SET_ROWS ||
           op == QM_OP_MIX_EXPERTS;
}

static void add_hmx_entries(qm_dsp_table *table, qm_kernel *entries, bool uses_hmx) {
    static const qm_type types[QM_HMX_FORMATS] = {QM_TYPE_Q4_0,  QM_TYPE_Q5_0, QM_TYPE_Q8_0,
                                                  QM_TYPE_Q4_K,  QM_TYPE_Q5_K, QM_TYPE_Q6_K,
                                                  QM_TYPE_IQ4_NL};
    for (size_t i = 0; i < QM_HMX_FORMATS; i++) {
        qm_matmul_code *code = &table->hmx_matmuls[i];
        *code = describe_format(qm_format_of(types[i]));
        code->activations = (qm_activation_format){0};
        code->activation_bytes = sizeof(qm_hmx_chunk);
        entries[i] = (qm_kernel){
            .op = QM_OP_MATMUL,
            .type = types[i],
            .for_other_cpus = !uses_hmx,
            .least_tokens = 64, /* with fewer, expanding the weights costs more than it saves */
            .lanes = QM_HVX_LANES,
            .roundoff = 4 * 0x1p-11F, /* of both operands, a scale and the sum */
            .schedule = &qm_dma_schedule,
            .code = code,
        };
        entries[i].unusable = uses_hmx ? NULL : "QMILL_HMX is not 1";
        name_entry(&entries[i], "hmx");
    }
}

void qm_dsp_table_fill(qm_dsp_table *table, const qm_vector_code *vectors, bool uses_hmx) {
    for (size_t i = 0, count = 0; count < QM_HVX_FORMATS; i++) {
        if (qm_format_at(i)->block_size > 1) {
            table->matmuls[count++] = describe_format(qm_format_at(i));
        }
    }
    qm_kernel *entry = table->entries;
    for (uint32_t op = 0; op < QM_OP_KINDS; op++, entry++) {
        if (op == QM_OP_MATMUL) {
            add_hmx_entries(table, entry, uses_hmx);
            entry += QM_HMX_FORMATS;
        }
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
            name_entry(entry, runs_on_hvx(op) ? "hvx" : "scalar");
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
