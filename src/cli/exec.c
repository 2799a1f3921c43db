/* qmill exec: starts a llama.cpp tool with the plugin. */
#include "base/common.h"
#include "base/environment.h"
#include "base/system.h"
#include "cli/args.h"
#include "cli/console.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLUGIN_FILE "libggml-qmill.so"
#define PLUGIN_VARIABLE "GGML_BACKEND_PATH"

/* A wrapper script may redirect low descriptors, so the watcher's pipe lies above them. */
enum { FIRST_SAFE_DESCRIPTOR = 100 };

/* The plugin is beside the command, or in the lib folder of its installation. */
static qm_status find_plugin(const char *given, char path[PATH_MAX]) {
    if (given != NULL) {
        return realpath(given, path)
                   ? QM_OK
                   : QM_FAIL(QM_ERR_IO, "cannot find the plugin %s: %s", given, strerror(errno));
    }
    static const char *const places[] = {"", "/" QM_BIN_TO_LIB};
    char folder[PATH_MAX];
    const char *program = qm_system_own_program();
    char *name = program != NULL && realpath(program, folder) ? strrchr(folder, '/') : NULL;
    for (size_t i = 0; name != NULL && i < QM_COUNT(places); i++) {
        snprintf(name, sizeof folder - (size_t)(name - folder), "%s/" PLUGIN_FILE, places[i]);
        if (realpath(folder, path) != NULL) {
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_IO,
                   "cannot find " PLUGIN_FILE " beside this command: name it with --plugin");
}

static qm_status add_to_list(const char *variable, const char *item) {
    const char *others = qm_variable_or(variable, "");
    char *list = NULL;
    if (asprintf(&list, "%s%s%s", others, *others != '\0' ? ":" : "", item) < 0) {
        return qm_out_of_memory();
    }
    setenv(variable, list, true);
    free(list);
    return QM_OK;
}

/* Some tools load a back end only if its device is named, and fail if it then declines. Preloading
 * reaches them all, through any wrapper. A space ends a path in LD_PRELOAD, but not in
 * LD_LIBRARY_PATH, so a folder with a space goes there. */
static qm_status preload(char *path) {
    char *name = strrchr(path, '/');
    if (strpbrk(path, ":;") != NULL || strchr(name, ' ') != NULL) {
        return QM_FAIL(
            QM_ERR_ARGUMENT,
            "cannot preload '%s': copy it to a plainer path, and name that with --plugin", path);
    }
    if (strchr(path, ' ') == NULL) {
        return add_to_list("LD_PRELOAD", path);
    }
    *name++ = '\0';
    QM_TRY(add_to_list("LD_LIBRARY_PATH", path));
    return add_to_list("LD_PRELOAD", name);
}

static void leave_quietly(int signal_number) {
    (void)signal_number;
    _exit(0);
}

/* The pipe closes when the command and all that it started have ended. Whoever reads the command's
 * output waits for this process too, so it keeps only stderr, and only until the plugin answers. */
static _Noreturn void watch(int pipe_end, const char *command) {
    dup2(pipe_end, STDIN_FILENO);
    close(STDOUT_FILENO);
    for (int other = STDERR_FILENO + 1; other < FIRST_SAFE_DESCRIPTOR; other++) {
        close(other);
    }
    char byte = 0;
    if (read(STDIN_FILENO, &byte, 1) == 0) {
        cli_error("warning: '%s' never used the plugin: it ran no model in a llama.cpp with shared "
                  "libraries",
                  command);
    }
    _exit(0);
}

/* Starts the watcher, a process that warns if the plugin is never used. This one cannot, since the
 * command takes its place. The watcher is not the command's child, and has a process group of its
 * own, which the plugin signals. Gives the end of the watcher's pipe that must stay open. */
static qm_status start_watcher(const char *command, int *kept_end) {
    int ends[2];
    const pid_t group = pipe(ends) == 0 ? fork() : -1;
    if (group < 0) {
        return QM_FAIL(QM_ERR_IO, "cannot start a process: %s", strerror(errno));
    }
    if (group == 0) {
        signal(SIGURG, leave_quietly);
        close(ends[1]);
        if (setsid() > 0 && fork() == 0) {
            watch(ends[0], command);
        }
        _exit(0);
    }
    close(ends[0]);
    waitpid(group, NULL, 0);
    char number[16];
    snprintf(number, sizeof number, "%d", (int)group);
    setenv("QMILL_WATCHER", number, true);
    const int moved = fcntl(ends[1], F_DUPFD, FIRST_SAFE_DESCRIPTOR);
    *kept_end = moved < 0 ? ends[1] : moved;
    if (moved >= 0) {
        close(ends[1]);
    }
    return QM_OK;
}

static qm_status start(const char *plugin, char **words) {
    char path[PATH_MAX];
    QM_TRY(find_plugin(plugin, path));
    if (strstr(qm_variable_or(PLUGIN_VARIABLE, PLUGIN_FILE), PLUGIN_FILE) != NULL) {
        setenv(PLUGIN_VARIABLE, path, true);
    }
    QM_TRY(preload(path));
    int to_watcher = -1;
    QM_TRY(getenv("QMILL_WATCHER") ? QM_OK : start_watcher(words[0], &to_watcher));
    signal(SIGXFSZ, SIG_DFL);
    execvp(words[0], words);
    const qm_status status = QM_FAIL(QM_ERR_IO, "cannot run '%s': %s", words[0], strerror(errno));
    /* A byte in the pipe tells the watcher not to warn. */
    return write(to_watcher, "", 1) < 0 ? QM_ERR_IO : status;
}

static int run(const cli_command *command, int argc, char **argv) {
    const char *plugin = NULL;
    bool verbose = false;
    bool no_repack = false;
    const cli_option options[] = {
        {"--plugin", "FILE", "the plugin (default: the one that came with this command)",
         .text = &plugin, .file = CLI_INPUT},
        {"-v, --verbose", NULL, "list what qmill leaves to ggml, and why", .flag = &verbose},
        {"--no-repack", NULL, "read the weights in place", .flag = &no_repack},
        {0},
    };
    int own = 1;
    while (own < argc && strcmp(argv[own], "--") != 0) {
        own++;
    }
    cli_parse(command, options, own, argv);
    if (own + 1 >= argc) {
        return cli_misuse(command, "give the command to run after '--'");
    }
    if (verbose) {
        setenv("QMILL_VERBOSE", "1", true);
    }
    if (no_repack) {
        setenv("QMILL_NO_REPACK", "1", true);
    }
    return cli_exit_code(start(plugin, argv + own + 1));
}

const cli_command cli_exec = {
    .name = "exec",
    .summary = "Run a llama.cpp tool with qmill's kernels",
    .usage = "[OPTIONS] -- COMMAND...",
    .examples = "  qmill exec -- llama-server -m model.gguf\n"
                "  qmill exec -v -- llama-bench -m model.gguf\n",
    .run = run,
};
