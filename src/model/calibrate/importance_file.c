#include "model/calibrate/importance_file.h"

#include "base/mapped_file.h"
#include "model/calibrate/calibrator.h"
#include "model/entries.h"
#include "model/quantize/model_files.h"

#include <math.h>
#include <stdio.h>

#define SUMS ".in_sum2"
#define COUNTS ".counts"

enum { MOST_ITEMS = 16384, NAME_BYTES = sizeof(qm_tensor_name) + sizeof SUMS };

/* The numbers need no alignment. Without `counts`, each matrix had some tokens. */
static qm_status add_item(qm_inputs_list *list, qm_string name, size_t columns, size_t matrices,
                          const void *sums, const void *counts) {
    qm_inputs item = {.columns = columns, .matrices = matrices};
    if (name.length >= sizeof item.name.text || columns * matrices == 0 ||
        list->count == MOST_ITEMS) {
        return QM_FAIL(QM_ERR_DATA,
                       "it has over %d entries, an empty one, or a name of over %zu bytes",
                       MOST_ITEMS, sizeof item.name.text - 1);
    }
    memcpy(item.name.text, name.data, name.length);
    QM_TRY(qm_inputs_append(list, item));
    item = list->items[list->count - 1];
    memcpy(item.sums, sums, columns * matrices * sizeof(float));
    memcpy(item.counts, counts ? counts : &(float){1}, matrices * sizeof(float));
    for (size_t i = 0; i < columns * matrices; i++) {
        if (!(item.sums[i] >= 0 && item.sums[i] < INFINITY && item.counts[i / columns] >= 0)) {
            return QM_FAIL(QM_ERR_DATA, "its entry '%s' has a value that is negative or not finite",
                           item.name.text);
        }
    }
    return QM_OK;
}

static qm_status read_tensors(const qm_gguf *file, qm_inputs_list *list) {
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        const qm_gguf_tensor *sums = qm_gguf_tensor_at(file, i);
        const char *suffix = strrchr(sums->name, '.');
        if (suffix != NULL && strcmp(suffix, COUNTS) == 0) {
            continue;
        }
        if (suffix == NULL || strcmp(suffix, SUMS) != 0) {
            return QM_FAIL(QM_ERR_DATA, "it is a GGUF of another kind, with the tensor '%s'",
                           sums->name);
        }
        const qm_string name = {sums->name, (size_t)(suffix - sums->name)};
        char counts_name[NAME_BYTES];
        snprintf(counts_name, sizeof counts_name, "%.*s" COUNTS, (int)name.length, name.data);
        const qm_gguf_tensor *counts = qm_gguf_find_tensor(file, counts_name);
        if (counts == NULL || sums->type != QM_TYPE_F32 || counts->type != QM_TYPE_F32 ||
            counts->bytes * sums->shape[0] != sums->bytes) {
            return QM_FAIL(QM_ERR_DATA, "'%s' is not in F32, with a count for each row",
                           sums->name);
        }
        QM_TRY(add_item(list, name, sums->shape[0], counts->bytes / sizeof(float), sums->data,
                        counts->data));
    }
    return QM_OK;
}

static qm_status read_gguf(const char *path, qm_inputs_list *list) {
    qm_gguf *file = NULL;
    QM_TRY(qm_gguf_open(path, &file));
    const qm_status status = read_tensors(file, list);
    qm_gguf_close(file);
    return status;
}

static qm_status take(qm_string *rest, size_t bytes, qm_string *taken) {
    if (bytes > rest->length) {
        return QM_FAIL(QM_ERR_DATA, "it is cut short, or is no importance matrix");
    }
    *taken = (qm_string){rest->data, bytes};
    *rest = (qm_string){rest->data + bytes, rest->length - bytes};
    return QM_OK;
}

static qm_status take_number(qm_string *rest, uint32_t *number) {
    qm_string bytes;
    QM_TRY(take(rest, sizeof *number, &bytes));
    memcpy(number, bytes.data, sizeof *number);
    return QM_OK;
}

/* The older format is a count, and that many entries. What follows them only describes the text. */
static qm_status read_legacy(qm_string rest, qm_inputs_list *list) {
    uint32_t entries = 0;
    QM_TRY(take_number(&rest, &entries));
    for (uint32_t i = 0; i < entries; i++) {
        uint32_t name_bytes = 0;
        uint32_t calls = 0;
        uint32_t columns = 0;
        qm_string name;
        qm_string sums;
        QM_TRY(take_number(&rest, &name_bytes));
        QM_TRY(take(&rest, name_bytes, &name));
        QM_TRY(take_number(&rest, &calls));
        QM_TRY(take_number(&rest, &columns));
        QM_TRY(take(&rest, columns * sizeof(float), &sums));
        QM_TRY(add_item(list, name, columns, 1, sums.data, NULL));
    }
    return QM_OK;
}

qm_status qm_importance_read(const char *path, qm_inputs_list *list) {
    qm_string contents = {0};
    qm_status status = qm_map_file(path, &contents);
    if (status == QM_OK) {
        const bool is_gguf = contents.length >= 4 && memcmp(contents.data, "GGUF", 4) == 0;
        status = is_gguf ? read_gguf(path, list) : read_legacy(contents, list);
    }
    qm_unmap_file(contents);
    if (status == QM_OK && list->count == 0) {
        status = qm_fail(QM_ERR_DATA, "it has no entries");
    }
    return status == QM_OK
               ? QM_OK
               : qm_fail(status, "the importance matrix '%s': %s", path, qm_last_error());
}

static qm_status describe_item(qm_gguf_writer *writer, const qm_inputs *item, const char *suffix,
                               size_t columns) {
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", item->name.text, suffix);
    return qm_gguf_writer_add_tensor(
        writer, &(qm_gguf_tensor){name, QM_TYPE_F32, 2, {columns, item->matrices, 1, 1}});
}

/* llama.cpp needs a name for the text, and copies it into the models that it writes. */
static qm_status write_items(qm_gguf_writer *writer, const qm_calibrator *calibrator,
                             const qm_inputs_list *list) {
    qm_entries entries = {.writer = writer};
    qm_put_text(&entries, "general.type", "imatrix");
    qm_put_array(&entries, "imatrix.datasets", QM_GGUF_STRING, &(qm_string){"text", strlen("text")},
                 1);
    qm_put_u32(&entries, "imatrix.chunk_count", (uint32_t)calibrator->chunks);
    qm_put_u32(&entries, "imatrix.chunk_size", (uint32_t)calibrator->chunk_size);
    QM_TRY(entries.status);
    for (const qm_inputs *item = list->items; item < list->items + list->count; item++) {
        qm_inputs_warn_of_idle_experts(item, &calibrator->warnings);
        QM_TRY(describe_item(writer, item, SUMS, item->columns));
        QM_TRY(describe_item(writer, item, COUNTS, 1));
    }
    for (const qm_inputs *item = list->items; item < list->items + list->count; item++) {
        QM_TRY(qm_gguf_writer_write(writer, item->sums,
                                    item->matrices * item->columns * sizeof(float)));
        QM_TRY(qm_gguf_writer_write(writer, item->counts, item->matrices * sizeof(float)));
    }
    return qm_gguf_writer_finish(writer);
}

static qm_status go_on(double fraction, void *user) {
    (void)fraction;
    (void)user;
    return QM_OK;
}

qm_status qm_importance_write(qm_device *device, const char *model, const char *output,
                              const qm_calibration_text *text, const qm_importance_options *given) {
    if (device == NULL || model == NULL || output == NULL || text == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_importance_write needs a device, two paths and a text");
    }
    qm_importance_options options;
    QM_TRY(qm_read_sized(&options, sizeof options, given, "qm_importance_options"));
    QM_TRY(qm_protect_model(model, output));
    qm_gguf_writer *writer = NULL;
    QM_TRY(qm_gguf_writer_open(output, &writer));
    qm_calibrator calibrator = {device,
                                {options.log, options.user},
                                .poll = options.progress ? options.progress : go_on,
                                .poll_user = options.user};
    qm_inputs_list list = {0};
    qm_status status = qm_calibrator_open(&calibrator, model, text);
    if (status == QM_OK) {
        status = qm_calibrator_run(&calibrator, &list);
    }
    if (status == QM_OK) {
        status = write_items(writer, &calibrator, &list);
    }
    qm_inputs_clear(&list);
    qm_calibrator_close(&calibrator);
    qm_gguf_writer_close(writer);
    return status;
}
