#include "cli/files.h"

#include "base/common.h"
#include "base/output_file.h"
#include "base/same_file.h"
#include "cli/console.h"
#include "model/quantize/model_files.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILES = 16 };

typedef struct named_file {
    cli_file_role role;
    const char *option;
    const char *path;
    qm_output_file *output; /* once an output is open */
} named_file;

static named_file files[MAX_FILES];
static size_t file_count;
static char **words;
static int word_count;

qm_status cli_files_fill_standard_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) >= 0) {
            continue;
        }
        /* A folder is used for outputs because /dev/null could be reopened for writing through
         * /dev/stdout, and the output would be lost with no error. */
        const int filled = descriptor == STDIN_FILENO ? open("/dev/null", O_WRONLY | O_CLOEXEC)
                                                      : open("/", O_RDONLY | O_CLOEXEC);
        if (filled < 0) {
            return QM_FAIL(QM_ERR_IO, "descriptor %d is closed, and cannot be reserved: %s",
                           descriptor, strerror(errno));
        }
    }
    return QM_OK;
}

void cli_files_add(cli_file_role role, const char *option, const char *path) {
    if (role == CLI_OUTPUT_OR_STDOUT && strcmp(path, "-") == 0) {
        return;
    }
    assert(file_count < MAX_FILES);
    files[file_count++] =
        (named_file){role == CLI_OUTPUT_OR_STDOUT ? CLI_OUTPUT : role, option, path};
}

/* Terminals and /dev/null keep nothing, so any number of writers may share them. */
static bool keeps_bytes(const struct stat *file) {
    return !S_ISCHR(file->st_mode) && !S_ISDIR(file->st_mode);
}

static bool descriptor_leads_to(int descriptor, const char *path) {
    struct stat file;
    return fstat(descriptor, &file) == 0 && keeps_bytes(&file) && qm_path_leads_to(path, &file);
}

void cli_files_note_words(int argc, char **argv) {
    words = argv;
    word_count = argc;
}

static bool is_named_file(int descriptor) {
    struct stat file;
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode)) {
        return false;
    }
    for (int i = 0; i < word_count; i++) {
        const char *value = strchr(words[i], '=');
        if (!qm_output_path_is_direct(words[i]) &&
            (qm_path_leads_to(words[i], &file) || (value && qm_path_leads_to(value + 1, &file)))) {
            return true;
        }
    }
    return false;
}

/* For when standard error leads to a file that must not be harmed. */
static void redirect_complaints(bool stdout_is_safe) {
    if (stdout_is_safe) {
        dup2(STDOUT_FILENO, STDERR_FILENO);
    } else {
        close(STDERR_FILENO);
    }
}

void cli_files_spare_from_complaint(void) {
    if (is_named_file(STDERR_FILENO)) {
        redirect_complaints(!is_named_file(STDOUT_FILENO));
    }
}

/* Fails if `writer` would write into an input. A file in a model's folder counts as one if its
 * qm_model_part is `least_part` or higher. */
static qm_status refuse_input(const char *writer, const struct stat *target,
                              qm_model_part least_part) {
    if (!S_ISREG(target->st_mode) && !S_ISBLK(target->st_mode)) {
        return QM_OK;
    }
    for (const named_file *file = files; file < files + file_count; file++) {
        qm_model_part part = QM_NOT_OF_MODEL;
        QM_TRY(file->role == CLI_MODEL ? qm_find_model_part(file->path, target, &part) : QM_OK);
        if (part >= least_part) {
            return QM_FAIL(QM_ERR_ARGUMENT, "%s is part of the source '%s': write somewhere else",
                           writer, file->path);
        }
        if (file->role == CLI_INPUT && qm_path_leads_to(file->path, target)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "%s is the input '%s': write somewhere else", writer,
                           file->path);
        }
    }
    struct stat input;
    const bool only_read = (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY;
    if (only_read && fstat(STDIN_FILENO, &input) == 0 && qm_same_file(&input, target)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is the standard input: write somewhere else", writer);
    }
    return QM_OK;
}

/* Sees every file that the process writes, also those that no option names, such as dumps of IR. */
static qm_status guard_output(const char *path) {
    struct stat target;
    char writer[QM_ERROR_BYTES];
    snprintf(writer, sizeof writer, "the output '%s'", path);
    return stat(path, &target) == 0 ? refuse_input(writer, &target, QM_BESIDE_MODEL) : QM_OK;
}

static qm_status refuse_shared_file(const char *writer, const named_file *output) {
    return QM_FAIL(QM_ERR_ARGUMENT, "%s and %s are one file, '%s': give each its own", writer,
                   output->option, output->path);
}

/* A log may lie in a model's folder, as nohup.out does. */
static qm_status check_redirection(int descriptor, const char *name) {
    struct stat target;
    if (fstat(descriptor, &target) != 0) {
        return QM_OK;
    }
    QM_TRY(refuse_input(name, &target, QM_PART_OF_MODEL));
    for (const named_file *file = files; file < files + file_count; file++) {
        if (file->role == CLI_OUTPUT && !qm_output_path_is_direct(file->path) &&
            qm_path_leads_to(file->path, &target)) {
            return refuse_shared_file(name, file);
        }
    }
    return QM_OK;
}

static qm_status check_redirections(void) {
    const qm_status results = check_redirection(STDOUT_FILENO, "standard output");
    const qm_status errors = check_redirection(STDERR_FILENO, "standard error");
    if (errors != QM_OK) {
        redirect_complaints(results == QM_OK);
        return errors;
    }
    return results;
}

static bool are_one_output(const named_file *a, const named_file *b) {
    struct stat existing;
    return stat(a->path, &existing) == 0
               ? keeps_bytes(&existing) && qm_path_leads_to(b->path, &existing)
               : qm_output_files_share_target(a->output, b->output);
}

static qm_status open_output(named_file *file) {
    QM_TRY(qm_output_hold(file->path, &file->output));
    for (const named_file *earlier = files; earlier < file; earlier++) {
        if (earlier->output != NULL && are_one_output(earlier, file)) {
            return refuse_shared_file(earlier->option, file);
        }
    }
    return QM_OK;
}

static bool carries_an_output(int descriptor) {
    for (const named_file *file = files; file < files + file_count; file++) {
        if (file->output != NULL && descriptor_leads_to(descriptor, file->path)) {
            return true;
        }
    }
    return false;
}

static qm_status divert_reports(void) {
    const bool results_clash = carries_an_output(STDOUT_FILENO);
    if (carries_an_output(STDERR_FILENO)) {
        QM_TRY(cli_mute_stderr());
    }
    if (results_clash && dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        return QM_FAIL(QM_ERR_IO, "cannot move the report to standard error: %s", strerror(errno));
    }
    return QM_OK;
}

qm_status cli_files_open(void) {
    QM_TRY(check_redirections());
    qm_output_set_guard(guard_output);
    for (named_file *file = files; file < files + file_count; file++) {
        QM_TRY(file->role == CLI_OUTPUT ? open_output(file) : QM_OK);
    }
    return divert_reports();
}

qm_status cli_files_add_late_model(const char *option, const char *path) {
    cli_files_add(CLI_MODEL, option, path);
    for (const named_file *file = files; file < files + file_count; file++) {
        QM_TRY(file->role == CLI_OUTPUT ? guard_output(file->path) : QM_OK);
    }
    return check_redirections();
}

static qm_status commit(void) {
    QM_TRY(cli_flush_results());
    /* Dying of a signal from here on would report a failure with the outputs replaced. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    return qm_output_commit_held();
}

int cli_files_close(int code) {
    code = code == 0 ? cli_exit_code(commit()) : code;
    qm_output_release_held();
    if (code != 0) {
        cli_show_muted_error();
    }
    return code;
}
