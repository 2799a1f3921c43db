/* The two entry points. */
#include "plugin.h"

#include "base/environment.h"
#include "weights.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

qm_device *plugin_cpu;
bool plugin_verbose;

static bool is_set(const char *variable) {
    return strcmp(qm_variable_or(variable, "0"), "0") != 0;
}

/* A process that is not waiting for SIGURG ignores it. */
void plugin_answer_launcher(void) {
    static atomic_bool answered;
    const char *watcher = atomic_exchange(&answered, true) ? NULL : getenv("QMILL_WATCHER");
    if (watcher != NULL) {
        const long group = strtol(watcher, NULL, 10);
        if (group > 1 && group <= INT32_MAX) {
            kill((pid_t)-group, SIGURG);
        }
    }
}

/* What llama.cpp was told, and tells no back end. */
static struct {
    bool names_device;
    bool locks_memory;
} flags;

static void read_flags(void) {
    flags.names_device = strstr(qm_variable_or("LLAMA_ARG_DEVICE", ""), PLUGIN_NAME) != NULL;
    flags.locks_memory = is_set("LLAMA_ARG_MLOCK");
    FILE *arguments = fopen("/proc/self/cmdline", "re");
    if (arguments == NULL) {
        return;
    }
    char *word = NULL;
    size_t room = 0;
    for (bool lists_devices = false; getdelim(&word, &room, '\0', arguments) > 0;) {
        flags.names_device |= lists_devices && strstr(word, PLUGIN_NAME) != NULL;
        flags.locks_memory |= strcmp(word, "--mlock") == 0;
        lists_devices = fnmatch("-*dev*", word, 0) == 0 || strcmp(word, "-d") == 0;
    }
    free(word);
    fclose(arguments);
}

static void print_warning(const char *message, void *user) {
    (void)user;
    fprintf(stderr, "qmill: warning: %s\n", message);
}

/* ggml's own kernel would beat a slow fallback, which a strict device refuses. With --mlock the
 * host locks the file's pages, so those are the ones to read. */
static void start(void) {
    read_flags();
    const qm_device_options options = {.size = sizeof options,
                                       .strict = true,
                                       .no_repack = is_set("QMILL_NO_REPACK") || flags.locks_memory,
                                       .log = print_warning};
    if (host_connect() != QM_OK || qm_device_open(NULL, &options, &plugin_cpu) != QM_OK) {
        fprintf(stderr, "qmill: not in use: %s\n", qm_last_error());
        plugin_answer_launcher();
        return;
    }
    init_packing_type(&plugin_device);
    plugin_verbose = is_set("QMILL_VERBOSE");
}

static bool has_started(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return plugin_cpu != NULL;
}

/* The host loads back ends outside the global scope. */
static bool is_preloaded(void) {
    return dlsym(dlopen(NULL, RTLD_LAZY), "ggml_backend_init") != NULL;
}

QM_API struct ggml_backend_reg *ggml_backend_init(void);

/* llama.cpp would choose the device of its own accord, so a preloaded plugin offers it only by
 * name. Some hosts load their back ends more than once, and would register it each time. */
struct ggml_backend_reg *ggml_backend_init(void) {
    static atomic_bool tried;
    if (atomic_exchange(&tried, true) || !has_started()) {
        return NULL;
    }
    return device_registry(!is_preloaded() || flags.names_device);
}

QM_API host_device *ggml_backend_dev_by_type(enum ggml_backend_dev_type type);

/* Preloading puts this before ggml's own. A host asks for the CPU after it has loaded its back
 * ends, and before it places any weights. */
host_device *ggml_backend_dev_by_type(enum ggml_backend_dev_type type) {
    host_device *(*hosts_own)(enum ggml_backend_dev_type) =
        host_find_hidden("ggml_backend_dev_by_type", __builtin_return_address(0));
    host_device *device = hosts_own ? hosts_own(type) : NULL;
    if (device != NULL && type == GGML_BACKEND_DEVICE_TYPE_CPU && has_started()) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, take_over_cpu);
    }
    return device;
}
