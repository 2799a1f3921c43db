#include "cli/check/report.h"

#include "base/input_file.h"
#include "base/output_file.h"
#include "base/system.h"
#include "cli/console.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static void print_fact(const char *name, const char *text) {
    printf("%s: ", name);
    cli_print_escaped(stdout, text, strcspn(text, "\n"));
    putchar('\n');
}

static void print_machine(void) {
    static const char *const files[] = {"/sys/devices/soc0/machine", "/sys/devices/soc0/soc_id",
                                        "/proc/device-tree/model"};
    static const char *const nodes[] = {"/dev/fastrpc-cdsp", "/dev/fastrpc-cdsp-secure",
                                        "/dev/adsprpc-smd", "/dev/dma_heap/system"};
    static const char *const variables[] = {"DSP_LIBRARY_PATH", "ADSP_LIBRARY_PATH",
                                            "LD_LIBRARY_PATH",  "QMILL_HMX",
                                            "QMILL_ISA",        "QMILL_SKIP_KERNELS"};
    struct utsname system = {0};
    uname(&system);
    printf("qmill %s, on %s %s, %s\n", qm_version(), system.sysname, system.release,
           system.machine);
    for (size_t i = 0; i < QM_COUNT(files); i++) {
        FILE *file = fopen(files[i], "re");
        char line[128] = "";
        if (file != NULL) {
            print_fact(files[i], fgets(line, sizeof line, file) ? line : "");
            fclose(file);
        }
    }
    for (size_t i = 0; i < QM_COUNT(nodes); i++) {
        print_fact(nodes[i], access(nodes[i], R_OK) == 0 ? "readable" : strerror(errno));
    }
    for (size_t i = 0; i < QM_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        print_fact(variables[i], value ? value : "not set");
    }
    fflush(stdout);
}

static int sweep_into(int file, check_request request) {
    const int saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    print_machine();
    request.describes_device = true;
    const int code = check_sweep_and_sum_up(&request);
    fflush(stdout);
    for (int i = 0; i < 2; i++) {
        dup2(saved[i], STDOUT_FILENO + i);
        close(saved[i]);
    }
    return code;
}

/* A failed sweep is what a report is for, so it takes its name at once. */
static qm_status save(int file, const char *path) {
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    void *text = NULL;
    size_t bytes = 0;
    QM_TRY(qm_read_file(name, &text, &bytes));
    fwrite(text, 1, bytes, stdout);
    const qm_status status = qm_output_file_save(path, text, bytes);
    free(text);
    return status == QM_OK ? qm_output_commit_held() : status;
}

int check_sweep_with_report(const check_request *request, const char *path) {
    const int file = qm_system_memory_file();
    if (file < 0) {
        return cli_exit_code(qm_fail(QM_ERR_IO, "cannot hold the report: %s", strerror(errno)));
    }
    const int code = sweep_into(file, *request);
    const qm_status status = save(file, path);
    close(file);
    return status == QM_OK ? code : cli_exit_code(status);
}
