#include "model/quantize/model_files.h"

#include "base/common.h"
#include "base/same_file.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whether `file` is a later shard of the split GGUF `first`. The GGUF reader finds shards by their
 * names, and so does this. */
static bool is_later_shard(const char *first, const struct stat *file) {
    if (fnmatch("*-00001-of-[0-9][0-9][0-9][0-9][0-9].gguf", first, 0) != 0) {
        return false;
    }
    const int stem = (int)(strlen(first) - strlen("00001-of-00002.gguf"));
    const long count = strtol(first + stem + strlen("00001-of-"), NULL, 10);
    for (long shard = 2; shard <= count; shard++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%.*s%05ld-of-%05ld.gguf", stem, first, shard, count);
        if (qm_path_leads_to(name, file)) {
            return true;
        }
    }
    return false;
}

static qm_model_part part_by_name(const char *name) {
    static const char *const read[] = {"*.safetensors", "*.json", "*.model", "*.jinja",
                                       "README.md"};
    for (size_t i = 0; i < QM_COUNT(read); i++) {
        if (fnmatch(read[i], name, FNM_CASEFOLD) == 0) {
            return QM_PART_OF_MODEL;
        }
    }
    const bool is_earlier_output = fnmatch("*.gguf", name, FNM_CASEFOLD) == 0;
    return is_earlier_output ? QM_NOT_OF_MODEL : QM_BESIDE_MODEL;
}

static qm_status find_in_folder(const char *folder, const struct stat *file, qm_model_part *part) {
    DIR *listing = opendir(folder);
    if (listing == NULL) {
        return errno == ENOMEM
                   ? qm_out_of_memory()
                   : QM_FAIL(QM_ERR_IO, "cannot list '%s': %s", folder, strerror(errno));
    }
    for (const struct dirent *entry = NULL; (entry = readdir(listing)) != NULL;) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        if (qm_path_leads_to(path, file)) {
            *part = (qm_model_part)qm_max(*part, part_by_name(entry->d_name));
        }
    }
    closedir(listing);
    char for_tools[PATH_MAX];
    snprintf(for_tools, sizeof for_tools, "%s/additional_chat_templates/tool_use.jinja", folder);
    *part = qm_path_leads_to(for_tools, file) ? QM_PART_OF_MODEL : *part;
    return QM_OK;
}

qm_status qm_find_model_part(const char *path, const struct stat *file, qm_model_part *part) {
    *part = QM_NOT_OF_MODEL;
    struct stat model;
    if (S_ISDIR(file->st_mode) || stat(path, &model) != 0) {
        return QM_OK;
    }
    if (S_ISDIR(model.st_mode)) {
        return find_in_folder(path, file, part);
    }
    if (qm_same_file(&model, file) || is_later_shard(path, file)) {
        *part = QM_PART_OF_MODEL;
    }
    return QM_OK;
}

bool qm_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

qm_status qm_protect_model(const char *source, const char *output) {
    struct stat existing;
    qm_model_part part = QM_NOT_OF_MODEL;
    if (stat(output, &existing) == 0) {
        QM_TRY(qm_find_model_part(source, &existing, &part));
    }
    if (part != QM_NOT_OF_MODEL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "'%s' is part of the source: give the output another name",
                       output);
    }
    return QM_OK;
}
