#include "model/calibrate/guide.h"

#include "base/common.h"
#include "base/environment.h"
#include "model/calibrate/importance_file.h"
#include "model/quantize/model_files.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A text shows correlations that other text lacks, and a short one more so. So each square grows by
 * a share of itself, and by a further share times the columns for each token. On SmolLM2-1.7B, text
 * of another kind does best with a total of 1 to 2. */
#define SHRINKAGE 0.75F
#define SHRINKAGE_FOR_FEW_TOKENS 1.5F

/* The experts' gates and ups have the same inputs, and a file may have them apart or as one. */
static bool have_same_inputs(const char *a, const char *b) {
    static const char pattern[] = "blk.*.ffn_[gu]*_exps.weight";
    return strcmp(a, b) == 0 || (fnmatch(pattern, a, 0) == 0 && fnmatch(pattern, b, 0) == 0 &&
                                 qm_guide_order(a) == qm_guide_order(b));
}

static const qm_gguf_tensor *find_tensor(const qm_source *source, const char *name) {
    for (size_t i = 0; i < source->count; i++) {
        if (have_same_inputs(source->tensors[i].header.name, name)) {
            return &source->tensors[i].header;
        }
    }
    return NULL;
}

static const qm_inputs *find_inputs(const qm_inputs_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++) {
        if (have_same_inputs(list->items[i].name.text, name)) {
            return &list->items[i];
        }
    }
    return NULL;
}

static bool is_constant(const float *values, size_t count) {
    return memcmp(values, values + 1, (count - 1) * sizeof *values) == 0;
}

/* Gives an item the shape of its tensor. The older format has all experts in one row, with one
 * value throughout any that no token reached. */
static qm_status fit_item(qm_inputs *item, const qm_gguf_tensor *tensor) {
    if (tensor == NULL) {
        return QM_FAIL(QM_ERR_DATA,
                       "the importance matrix is for another model: this one has no '%s'",
                       item->name.text);
    }
    const size_t matrices = tensor->shape[2] * tensor->shape[3];
    if (item->columns * item->matrices != tensor->shape[0] * matrices ||
        (item->matrices != 1 && item->matrices != matrices)) {
        return QM_FAIL(QM_ERR_DATA,
                       "the importance matrix is for another model: it has %zu values for '%s', "
                       "which needs %zu",
                       item->columns * item->matrices, item->name.text,
                       (size_t)tensor->shape[0] * matrices);
    }
    float *counts = reallocarray(item->counts, matrices, sizeof *counts);
    QM_TRY(counts ? QM_OK : qm_out_of_memory());
    for (size_t i = 0; i < matrices && item->matrices != matrices; i++) {
        counts[i] = is_constant(item->sums + i * tensor->shape[0], tensor->shape[0]) ? 0 : 1;
    }
    *item =
        (qm_inputs){item->name, tensor->shape[0], matrices, .counts = counts, .sums = item->sums};
    return QM_OK;
}

static qm_status open_file(qm_guide *guide, const char *path, const qm_source *source) {
    QM_TRY(qm_importance_read(path, &guide->inputs));
    for (size_t i = 0; i < guide->inputs.count; i++) {
        qm_inputs *item = &guide->inputs.items[i];
        const qm_gguf_tensor *tensor = find_tensor(source, item->name.text);
        if (tensor == NULL && source->shape.tied && strcmp(item->name.text, "output.weight") == 0) {
            continue; /* older files name a tied output matrix so */
        }
        QM_TRY(fit_item(item, tensor));
    }
    return QM_OK;
}

static qm_status poll_import(const qm_quantize_progress *progress, void *user) {
    (void)progress;
    const qm_calibrator *calibrator = user;
    return calibrator->poll(0, calibrator->poll_user);
}

/* Only a GGUF can run. Q8_0 changes the inputs too little to matter, and runs fastest. */
static qm_status open_folder(qm_calibrator *calibrator, const char *folder,
                             const qm_calibration_text *text) {
    QM_TRY(qm_calibration_text_check(text, &(qm_calibration_text){0}));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/qmill-XXXXXX", qm_variable_or("TMPDIR", "/var/tmp"));
    const int descriptor = mkstemp(path);
    if (descriptor < 0) {
        return QM_FAIL(QM_ERR_IO, "cannot make '%s': %s; TMPDIR names another folder", path,
                       strerror(errno));
    }
    close(descriptor);
    const qm_quantize_options options = {sizeof options, .progress = poll_import,
                                         .progress_user = calibrator};
    qm_status status = qm_quantize(calibrator->device, folder, path, "q8_0", &options);
    if (status == QM_OK) {
        status = qm_calibrator_open(calibrator, path, text);
    }
    unlink(path);
    return status;
}

qm_status qm_guide_open(qm_guide *guide, const char *source_path, const qm_source *source,
                        const qm_quantize_options *options) {
    if (options->importance_path != NULL) {
        return open_file(guide, options->importance_path, source);
    }
    guide->calibrator.wants_products = true;
    return qm_is_folder(source_path)
               ? open_folder(&guide->calibrator, source_path, options->calibration)
               : qm_calibrator_open(&guide->calibrator, source_path, options->calibration);
}

void qm_guide_close(qm_guide *guide) {
    qm_inputs_clear(&guide->inputs);
    qm_calibrator_close(&guide->calibrator);
}

uint64_t qm_guide_order(const char *name) {
    if (strncmp(name, "blk.", strlen("blk.")) == 0) {
        return 1 + (uint32_t)strtoul(name + strlen("blk."), NULL, 10);
    }
    return strcmp(name, "output.weight") == 0 ? UINT64_MAX : 0;
}

static void shrink(qm_inputs *item) {
    for (size_t matrix = 0; matrix < item->matrices && !item->is_borrowed; matrix++) {
        float *sums = qm_inputs_sums(item, matrix);
        const float growth =
            1 + SHRINKAGE +
            SHRINKAGE_FOR_FEW_TOKENS * (float)item->columns / (item->counts[matrix] + 1);
        for (size_t i = 0; i < item->columns; i++) {
            sums[i * item->columns + i] *= growth;
        }
    }
}

/* An item was fitted to only one of the tensors that share it, and a file may give another any
 * shape. */
static qm_status check_fit(const qm_inputs *item, const qm_gguf_tensor *tensor) {
    if (item->columns != tensor->shape[0] ||
        item->matrices != tensor->shape[2] * tensor->shape[3]) {
        return QM_FAIL(QM_ERR_DATA, "the shape of '%s' does not fit the inputs of '%s'",
                       tensor->name, item->name.text);
    }
    return QM_OK;
}

qm_status qm_guide_find(qm_guide *guide, const qm_gguf_tensor *tensor, const qm_inputs **inputs) {
    const char *name = tensor->name;
    qm_calibrator *calibrator = &guide->calibrator;
    const uint64_t order = qm_guide_order(name);
    while (calibrator->model != NULL &&
           calibrator->probe.layer < qm_min(order, qm_calibrator_steps(calibrator))) {
        qm_inputs_clear(&guide->inputs);
        QM_TRY(qm_calibrator_step(calibrator, &guide->inputs));
        for (size_t i = 0; i < guide->inputs.count; i++) {
            shrink(&guide->inputs.items[i]);
        }
    }
    *inputs = find_inputs(&guide->inputs, name);
    if (*inputs != NULL) {
        QM_TRY(check_fit(*inputs, tensor));
        qm_inputs_warn_of_idle_experts(*inputs, &calibrator->warnings);
    } else if (order != 0 && order != UINT64_MAX && !guide->has_warned) {
        guide->has_warned = true;
        qm_warn(&calibrator->warnings,
                "nothing is known of the inputs of '%s', so it and any like it are not calibrated",
                name);
    }
    return QM_OK;
}
