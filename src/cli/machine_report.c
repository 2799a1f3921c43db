#include "cli/machine_report.h"

#include "base/common.h"
#include "cli/console.h"

#include <errno.h>
#include <fcntl.h>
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
                                        "/proc/device-tree/model", "/proc/driver/nvidia/version"};
    static const char *const nodes[] = {"/dev/fastrpc-cdsp", "/dev/fastrpc-cdsp-secure",
                                        "/dev/adsprpc-smd", "/dev/dma_heap/system"};
    static const char *const variables[] = {
        "DSP_LIBRARY_PATH", "ADSP_LIBRARY_PATH",  "LD_LIBRARY_PATH", "QMILL_HMX",
        "QMILL_ISA",        "QMILL_SKIP_KERNELS", "QMILL_GPU",       "QMILL_GPU_OFF"};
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
        print_fact(nodes[i],
                   access(nodes[i], R_OK | W_OK) == 0 ? "open to this user" : strerror(errno));
    }
    for (size_t i = 0; i < QM_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        print_fact(variables[i], value ? value : "not set");
    }
    fflush(stdout);
}

static int work_into(int file, int (*work)(const void *argument), const void *argument) {
    const int saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    print_machine();
    const int code = work(argument);
    fflush(stdout);
    for (int i = 0; i < 2; i++) {
        dup2(saved[i], STDOUT_FILENO + i);
        close(saved[i]);
    }
    return code;
}

/* Unlike other outputs, a report is written as it comes, so that it outlasts a hang or a reboot. */
int cli_with_report(const char *path, int (*work)(const void *argument), const void *argument) {
    const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (file < 0) {
        return cli_exit_code(qm_fail(QM_ERR_IO, "cannot write %s: %s", path, strerror(errno)));
    }
    char command[32];
    snprintf(command, sizeof command, "tee /proc/self/fd/%d", file);
    FILE *tee = popen(command, "w"); /* NOLINT(cert-env33-c): the command has no user's text */
    close(file);
    const int code = tee ? work_into(fileno(tee), work, argument) : 0;
    if (tee == NULL || pclose(tee) != 0) {
        return cli_exit_code(qm_fail(QM_ERR_IO, "tee could not write %s", path));
    }
    return code;
}
