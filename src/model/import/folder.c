/* A Hugging Face folder as the source of a model to quantize. */
#include "base/common.h"
#include "model/arch/shared/keys.h"
#include "model/entries.h"
#include "model/import/card.h"
#include "model/import/tokenizer.h"
#include "model/import/weights.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The folder's name, or in a Hugging Face cache the NAME of models--OWNER--NAME/snapshots/HASH. */
static const char *model_name(char *path) {
    char *snapshots = strstr(path, "/snapshots/");
    if (snapshots == NULL || strstr(path, "/models--") == NULL) {
        return strrchr(path, '/') + 1;
    }
    *snapshots = '\0';
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    while (strstr(name, "--") != NULL) {
        name = strstr(name, "--") + 2;
    }
    return name;
}

static qm_status write_identity(const char *folder, const char *architecture,
                                qm_gguf_writer *writer) {
    qm_entries general = {.writer = writer, .prefix = "general"};
    qm_put_text(&general, "architecture", architecture);
    qm_put_text(&general, "type", "model");
    char path[PATH_MAX];
    if (realpath(folder, path) != NULL) {
        qm_put_text(&general, "name", model_name(path));
    }
    return general.status;
}

static qm_status import(qm_source *source, const char *folder, const json_t *json,
                        qm_imported_config *imported, qm_gguf_writer *writer) {
    const qm_config *config = &imported->config;
    QM_TRY(qm_import_config(json, imported));
    QM_TRY(qm_checkpoint_open(source->state, folder));
    QM_TRY(qm_import_weights(source, imported, source->state));
    QM_TRY(write_identity(folder, config->architecture->name, writer));
    QM_TRY(qm_config_write(config, writer));
    QM_TRY(qm_import_card(folder, writer));
    return qm_import_tokenizer(folder, json, config->vocab_size, &source->warnings, writer);
}

static void release(qm_source *source) {
    qm_import_weights_release(source);
    qm_checkpoint_close(source->state);
    free(source->state);
}

qm_status qm_source_open_folder(qm_source *source, const char *path, qm_gguf_writer *writer) {
    if (!qm_file_exists(path, "config.json")) {
        return QM_FAIL(QM_ERR_IO, "'%s' has no config.json, so it is not a model's folder%s", path,
                       qm_file_exists(path, "snapshots") ? ": name one of its snapshots" : "");
    }
    source->state = calloc(1, sizeof(qm_checkpoint));
    if (source->state == NULL) {
        return qm_out_of_memory();
    }
    source->release = release;
    json_t *json = NULL;
    QM_TRY(qm_json_load(path, "config.json", QM_REQUIRED, qm_json_settings, &json));
    qm_imported_config imported = {0};
    const qm_status status = import(source, path, json, &imported, writer);
    qm_config_release(&imported.config);
    json_decref(json);
    return status;
}
