/* The cache has models--OWNER--REPO/snapshots/COMMIT/ for each revision. refs/main names one. */
#include "cli/hub_cache.h"

#include "base/common.h"
#include "base/environment.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORD "%96[-._0-9A-Za-z]"
#define DEFAULT_TYPE "Q4_K_M"

enum { WORD_BYTES = 97 };

typedef struct search {
    char owner[WORD_BYTES];
    char repo[WORD_BYTES];
    char type[WORD_BYTES];
    char *found;
} search;

/* The parts go into a path and into a command, so they may have only harmless characters. */
static qm_status parse_name(const char *name, search *s) {
    int length = 0;
    sscanf(name, WORD "/" WORD "%n:" WORD "%n", s->owner, s->repo, &length, s->type, &length);
    if (length == 0 || name[length] != '\0' || !isalnum((unsigned char)name[0])) {
        return QM_FAIL(QM_ERR_ARGUMENT, "-hf takes OWNER/REPO or OWNER/REPO:TYPE, not '%s'", name);
    }
    return QM_OK;
}

static bool find_repo_folder(const search *s, char folder[PATH_MAX]) {
    static const char *const homes[][2] = {
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
        {"HOME", "/.cache/huggingface/hub"},
    };
    for (size_t i = 0; i < QM_COUNT(homes); i++) {
        const char *home = qm_variable_or(homes[i][0], NULL);
        if (home != NULL) {
            return snprintf(folder, PATH_MAX, "%s%s/models--%s--%s", home, homes[i][1], s->owner,
                            s->repo) < PATH_MAX;
        }
    }
    return false;
}

/* NAME-TYPE.gguf, or its first shard. A projector for images has the same kind of name. */
static bool is_of_type(const char *file, const char *type) {
    for (const char *at = file; (at = strcasestr(at, type)) != NULL; at++) {
        const char *rest = at + strlen(type);
        if ((at == file || strchr("-._", at[-1]) != NULL) &&
            (strcmp(rest, ".gguf") == 0 || strncmp(rest, "-00001-of-", 10) == 0)) {
            return strstr(file, "mmproj") == NULL;
        }
    }
    return false;
}

static qm_status note_file(search *s, const char *path, const char *file) {
    if (s->found[0] == '\0') {
        strcpy(s->found, path); /* NOLINT(clang-analyzer-security.*): both have PATH_MAX bytes */
    } else if (strcmp(strrchr(s->found, '/') + 1, file) != 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "both %s and %s are of type %s: name one with -m, in %.*s",
                       strrchr(s->found, '/') + 1, file, s->type, (int)(strrchr(path, '/') - path),
                       path);
    }
    return QM_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): `levels` bounds it */
static qm_status search_folder(search *s, const char *folder, int levels) {
    DIR *listing = opendir(folder);
    qm_status status = QM_OK;
    for (struct dirent *entry; listing && status == QM_OK && (entry = readdir(listing));) {
        char path[PATH_MAX];
        if (entry->d_name[0] == '.' ||
            snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) >= PATH_MAX) {
            continue;
        }
        if (is_of_type(entry->d_name, s->type) && access(path, F_OK) == 0) {
            status = note_file(s, path, entry->d_name);
        } else if (levels > 0) {
            status = search_folder(s, path, levels - 1);
        }
    }
    if (listing != NULL) {
        closedir(listing);
    }
    return status;
}

/* The main revision is preferred, but a file may have been downloaded with an earlier one. */
static qm_status search_repo(search *s, const char *repo) {
    char path[PATH_MAX + WORD_BYTES + 16];
    char commit[WORD_BYTES];
    snprintf(path, sizeof path, "%s/refs/main", repo);
    FILE *reference = fopen(path, "re");
    const bool has_main = reference != NULL && fscanf(reference, WORD, commit) == 1;
    if (reference != NULL) {
        fclose(reference);
    }
    if (has_main) {
        snprintf(path, sizeof path, "%s/snapshots/%s", repo, commit);
        QM_TRY(search_folder(s, path, 1));
    }
    snprintf(path, sizeof path, "%s/snapshots", repo);
    return s->found[0] == '\0' ? search_folder(s, path, 2) : QM_OK;
}

qm_status cli_find_in_hub_cache(const char *name, char path[PATH_MAX]) {
    search s = {.type = DEFAULT_TYPE, .found = path};
    path[0] = '\0';
    QM_TRY(parse_name(name, &s));
    char repo[PATH_MAX];
    QM_TRY(find_repo_folder(&s, repo) ? search_repo(&s, repo) : QM_OK);
    if (path[0] != '\0') {
        return QM_OK;
    }
    char upper[WORD_BYTES] = "";
    char lower[WORD_BYTES] = "";
    for (size_t i = 0; s.type[i] != '\0'; i++) {
        upper[i] = (char)toupper((unsigned char)s.type[i]);
        lower[i] = (char)tolower((unsigned char)s.type[i]);
    }
    return QM_FAIL(QM_ERR_IO,
                   "the Hugging Face cache has no %s file of that model; get it with: "
                   "hf download %s/%s --include '*%s*.gguf' --include '*%s*.gguf'",
                   upper, s.owner, s.repo, upper, lower);
}
