#include <qmill/quantize.h>

#include "base/common.h"
#include "model/calibrate/guide.h"
#include "model/entries.h"
#include "model/quantize/convert.h"
#include "model/quantize/model_files.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <math.h>
#include <stdlib.h>

enum { QUANTIZATION_VERSION = 2 }; /* of ggml's block layouts */

typedef struct planned_tensor {
    const qm_source_tensor *source;
    qm_type wanted;
    qm_gguf_tensor header;
    qm_conversion conversion;
} planned_tensor;

typedef struct quantizer {
    qm_device *device;
    const qm_mix *mix;
    qm_quantize_options options;
    qm_gguf_writer *writer;
    qm_source source;
    planned_tensor *plan; /* one for each of the source's tensors */
    qm_guide guide;
    const planned_tensor *in_hand;
    size_t total_work; /* see work_of() */
    size_t work_done;
} quantizer;

static qm_type default_type(const quantizer *q, const qm_source_tensor *tensor) {
    if (!qm_mix_covers(&tensor->header)) {
        return tensor->stored_as_f32 ? QM_TYPE_F32 : tensor->header.type;
    }
    return q->options.pure ? qm_mix_main_type(q->mix)
                           : qm_mix_choose(q->mix, &q->source.shape, &tensor->header);
}

static qm_status override_matches(quantizer *q, const qm_type_override *override,
                                  const pcre2_code *pattern, pcre2_match_data *match) {
    bool used = false;
    for (size_t i = 0; i < q->source.count; i++) {
        const qm_gguf_tensor *tensor = &q->source.tensors[i].header;
        const int result = pcre2_match(pattern, (PCRE2_SPTR)tensor->name, PCRE2_ZERO_TERMINATED, 0,
                                       0, match, NULL);
        if (result == PCRE2_ERROR_NOMEMORY) {
            return qm_out_of_memory();
        }
        if (result < PCRE2_ERROR_NOMATCH) {
            return QM_FAIL(QM_ERR_LIMIT, "cannot search for the pattern '%s' (PCRE2 error %d)",
                           override->pattern, result);
        }
        if (result >= 0 && qm_mix_covers(tensor)) {
            q->plan[i].wanted = override->type;
            used = true;
        }
    }
    if (!used) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "the pattern '%s' matches no weight matrix; their names are like "
                       "blk.0.ffn_down.weight",
                       override->pattern);
    }
    return QM_OK;
}

static qm_status apply_override(quantizer *q, const qm_type_override *override) {
    QM_TRY(qm_mix_refuse_read_only(override->type));
    if (override->pattern == NULL || !qm_type_supported(override->type)) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "an override needs a pattern and a type that qmill encodes");
    }
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR) override->pattern, PCRE2_ZERO_TERMINATED, 0,
                                        &error, &offset, NULL);
    if (pattern == NULL && error == PCRE2_ERROR_HEAP_FAILED) {
        return qm_out_of_memory();
    }
    if (pattern == NULL) {
        PCRE2_UCHAR reason[120];
        pcre2_get_error_message(error, reason, sizeof reason);
        return QM_FAIL(QM_ERR_ARGUMENT, "the pattern '%s' is not a regular expression: %s",
                       override->pattern, (const char *)reason);
    }
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    const qm_status status =
        match ? override_matches(q, override, pattern, match) : qm_out_of_memory();
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
    return status;
}

static qm_status choose_types(quantizer *q) {
    for (size_t i = 0; i < q->source.count; i++) {
        q->plan[i].source = &q->source.tensors[i];
        q->plan[i].wanted = default_type(q, &q->source.tensors[i]);
    }
    /* Last to first, so that the first match wins. */
    for (size_t i = q->options.override_count; i-- > 0;) {
        QM_TRY(apply_override(q, &q->options.overrides[i]));
    }
    return QM_OK;
}

static int compare_for_calibration(const void *left, const void *right) {
    const qm_source_tensor *a = ((const planned_tensor *)left)->source;
    const qm_source_tensor *b = ((const planned_tensor *)right)->source;
    const uint64_t first = qm_guide_order(a->header.name);
    const uint64_t second = qm_guide_order(b->header.name);
    return first != second ? (first > second) - (first < second) : (a > b) - (a < b);
}

/* A measure of progress: the bytes that these rows are written as. With a calibration text, tensors
 * that it does not guide, such as the embeddings, are far quicker than the rest and count less. */
static size_t work_of(const quantizer *q, const planned_tensor *tensor, size_t rows) {
    const bool is_quick =
        q->options.calibration != NULL && qm_guide_order(tensor->header.name) == 0;
    return rows * tensor->conversion.row_bytes / (is_quick ? 16 : 1);
}

static qm_status describe_output(quantizer *q) {
    for (size_t i = 0; i < q->source.count; i++) {
        planned_tensor *tensor = &q->plan[i];
        const qm_source_tensor *source = tensor->source;
        const qm_type type = qm_mix_fit(tensor->wanted, source->header.shape[0]);
        QM_TRY(qm_conversion_init(&tensor->conversion, source, type));
        tensor->header = source->header;
        tensor->header.type = type;
        tensor->header.data = NULL;
        tensor->header.bytes = tensor->conversion.rows * tensor->conversion.row_bytes;
        q->total_work += work_of(q, tensor, tensor->conversion.rows);
        QM_TRY(qm_gguf_writer_add_tensor(q->writer, &tensor->header));
    }
    qm_entries general = {.writer = q->writer, .prefix = "general"};
    qm_put_u32(&general, "file_type", qm_mix_file_type(q->mix));
    qm_put_u32(&general, "quantization_version", QUANTIZATION_VERSION);
    return general.status;
}

static qm_status report(const quantizer *q) {
    const planned_tensor *tensor = q->in_hand;
    if (q->options.progress == NULL) {
        return QM_OK;
    }
    const qm_conversion *conversion = &tensor->conversion;
    const size_t work = q->work_done + work_of(q, tensor, conversion->rows_done);
    const qm_energy energy = conversion->energy;
    const qm_quantize_progress progress = {
        .fraction = (double)work / (double)qm_max(q->total_work, 1),
        .tensor = &tensor->header,
        .wanted_type = tensor->wanted,
        .tensor_done = conversion->rows_done == conversion->rows,
        .error = energy.values > 0 ? sqrt(energy.errors / energy.values) : 0,
    };
    return q->options.progress(&progress, q->options.progress_user);
}

/* While the calibrator runs. An empty tensor is not reported, since it would be shown as done. */
static qm_status report_wait(double fraction, void *user) {
    (void)fraction;
    const quantizer *q = user;
    return q->in_hand->conversion.rows > 0 ? report(q) : QM_OK;
}

static bool is_rounded(const planned_tensor *tensor) {
    return qm_type_block_size(tensor->header.type) > 1 &&
           tensor->header.type != tensor->source->header.type;
}

static void warn_if_guide_is_idle(const quantizer *q) {
    bool rounds = false;
    bool rotates = false;
    for (const planned_tensor *tensor = q->plan; tensor < q->plan + q->source.count; tensor++) {
        const qm_type type = tensor->header.type;
        rounds |= is_rounded(tensor);
        rotates |= is_rounded(tensor) && (type == QM_TYPE_TQ3_1S || type == QM_TYPE_TQ4_1S);
    }
    if (!rounds) {
        qm_warn(&q->source.warnings, "no tensor is quantized, so calibration changes nothing");
    } else if (rotates && q->options.importance_path != NULL) {
        qm_warn(&q->source.warnings, "an importance matrix does nothing for TQ3_1S and TQ4_1S: "
                                     "give a calibration text instead");
    }
}

static qm_status open_guide(quantizer *q, const char *source) {
    q->in_hand = q->plan;
    q->guide.calibrator =
        (qm_calibrator){q->device, q->source.warnings, .poll = report_wait, .poll_user = q};
    if (q->source.shape.is_calibrated) {
        warn_if_guide_is_idle(q);
        return qm_guide_open(&q->guide, source, &q->source, &q->options);
    }
    if (qm_mix_needs_calibration(q->mix)) {
        qm_warn(&q->source.warnings,
                "this type is poor without an importance matrix or a calibration text");
    }
    return QM_OK;
}

static qm_status write_tensor(quantizer *q, planned_tensor *tensor) {
    qm_conversion *conversion = &tensor->conversion;
    q->in_hand = tensor;
    qm_status status = report(q);
    if (status == QM_OK && is_rounded(tensor) && q->source.shape.is_calibrated) {
        status = qm_guide_find(&q->guide, &tensor->header, &conversion->inputs);
    }
    while (status == QM_OK && conversion->rows_done < conversion->rows) {
        status = qm_conversion_step(conversion, q->device, q->writer);
        status = status == QM_OK ? report(q) : status;
    }
    qm_matrix_encoder_release(conversion->encoder);
    q->work_done += work_of(q, tensor, conversion->rows);
    return status;
}

static qm_status run(quantizer *q, const char *source, const char *output) {
    QM_TRY(qm_protect_model(source, output));
    QM_TRY(q->options.importance_path ? qm_protect_model(q->options.importance_path, output)
                                      : QM_OK);
    QM_TRY(qm_gguf_writer_open(output, &q->writer));
    if (qm_is_folder(source)) {
        QM_TRY(qm_source_open_folder(&q->source, source, q->writer));
    } else {
        QM_TRY(qm_source_open_gguf(&q->source, source, q->writer));
    }
    if (q->source.count == 0) {
        return QM_FAIL(QM_ERR_DATA, "'%s' holds no tensors", source);
    }
    q->plan = calloc(q->source.count, sizeof *q->plan);
    if (q->plan == NULL) {
        return qm_out_of_memory();
    }
    q->source.shape.is_calibrated =
        q->options.importance_path != NULL || q->options.calibration != NULL;
    QM_TRY(choose_types(q));
    if (q->options.calibration != NULL) {
        qsort(q->plan, q->source.count, sizeof *q->plan, compare_for_calibration);
    }
    QM_TRY(describe_output(q));
    QM_TRY(open_guide(q, source));
    for (size_t i = 0; i < q->source.count; i++) {
        QM_TRY(write_tensor(q, &q->plan[i]));
    }
    return qm_gguf_writer_finish(q->writer);
}

qm_status qm_quantize(qm_device *device, const char *source, const char *output, const char *mix,
                      const qm_quantize_options *options) {
    if (device == NULL || source == NULL || output == NULL || mix == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_quantize needs a device, two paths and a mix");
    }
    quantizer q = {.device = device};
    QM_TRY(qm_read_sized(&q.options, sizeof q.options, options, "qm_quantize_options"));
    if (q.options.override_count > 0 && q.options.overrides == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "override_count is set, but overrides is NULL");
    }
    if (q.options.importance_path != NULL && q.options.calibration != NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "give an importance matrix or a calibration text, not both");
    }
    QM_TRY(qm_mix_find(mix, &q.mix));
    q.source.warnings = (qm_warnings){q.options.log, q.options.log_user};

    const qm_status status = run(&q, source, output);
    qm_guide_close(&q.guide);
    free(q.plan);
    if (q.source.release != NULL) {
        q.source.release(&q.source);
    }
    qm_gguf_writer_close(q.writer);
    return status;
}
