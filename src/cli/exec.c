/* qmill exec: starts a llama.cpp tool with the plugin. */
#include "base/common.h"
#include "base/subprocess.h"
#include "base/system.h"
#include "cli/args.h"
#include "cli/console.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLUGIN_FILE "libggml-qmill.so"
#define PLUGIN_VARIABLE "GGML_BACKEND_PATH"
#define DEVICE_VARIABLE "LLAMA_ARG_DEVICE"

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

static bool user_chose_devices(char **words) {
    static const char *const options[] = {"-dev", "--device", "--rpc"};
    for (; *words != NULL; words++) {
        for (size_t i = 0; i < QM_COUNT(options); i++) {
            if (strcmp(*words, options[i]) == 0) {
                return true;
            }
        }
    }
    return getenv(DEVICE_VARIABLE) != NULL || getenv("LLAMA_ARG_RPC") != NULL;
}

/* Most llama.cpp tools load a plugin only if a device is named, and fail if that device is missing.
 * The plugin offers none to a host that has a GPU or is unknown, so first ask the tool for its
 * devices. Other programs are not asked, since the option could mean anything to them. */
static qm_status name_device(const char *tool) {
    const char *slash = strrchr(tool, '/');
    if (strncmp(slash ? slash + 1 : tool, "llama-", strlen("llama-")) != 0) {
        return QM_OK;
    }
    static qm_subprocess listing;
    QM_TRY(qm_subprocess_run((const char *const[]){tool, "--list-devices", NULL}, &listing));
    const char *refusal = strstr(listing.complaints, "qmill: not in use: ");
    if (strstr(listing.output, " QMILL: ") != NULL) {
        setenv(DEVICE_VARIABLE, "QMILL", true);
    } else if (refusal != NULL) {
        refusal += strlen("qmill: ");
        cli_error("%.*s", (int)strcspn(refusal, "\n"), refusal);
        unsetenv(PLUGIN_VARIABLE);
    }
    return QM_OK;
}

static qm_status start(const char *plugin, char **words) {
    char path[PATH_MAX];
    QM_TRY(find_plugin(plugin, path));
    const char *other = getenv(PLUGIN_VARIABLE);
    if (other != NULL && *other != '\0' && strstr(other, PLUGIN_FILE) == NULL) {
        cli_error("not in use: " PLUGIN_VARIABLE " names another back end, %s", other);
    } else {
        setenv(PLUGIN_VARIABLE, path, true);
        QM_TRY(user_chose_devices(words) ? QM_OK : name_device(words[0]));
    }
    execvp(words[0], words);
    return QM_FAIL(QM_ERR_IO, "cannot run '%s': %s", words[0], strerror(errno));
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
