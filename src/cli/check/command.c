/* The sweep runs in a child process. When a kernel crashes or hangs, the parent names the case, and
 * another child goes on from the next entry. */
#include "cli/args.h"
#include "cli/check/sweep.h"
#include "cli/console.h"
#include "cli/machine_report.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void run_child(const check_request *request, check_progress *progress) {
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    signal(SIGALRM, SIG_DFL);
    exit(cli_exit_code(check_sweep(request, progress)));
}

static void report_death(const check_request *request, int ending, check_progress *progress) {
    char reason[96];
    if (!WIFSIGNALED(ending)) {
        snprintf(reason, sizeof reason, "crashed with exit status %d", WEXITSTATUS(ending));
    } else if (WTERMSIG(ending) == SIGALRM) {
        snprintf(reason, sizeof reason, "hung for %u s", request->timeout);
    } else {
        snprintf(reason, sizeof reason, "crashed: %s", strsignal(WTERMSIG(ending)));
    }
    check_report_failure(progress, reason);
    progress->in_entry = false;
}

/* Returns whether the sweep reached the end of the table. */
static bool supervise(const check_request *request, check_progress *progress) {
    signal(SIGCHLD, SIG_DFL);
    for (;;) {
        const pid_t child = fork();
        if (child == 0) {
            run_child(request, progress);
        }
        int ending = 0;
        if (child < 0 || waitpid(child, &ending, 0) < 0) {
            cli_error("cannot run the sweep: %s", strerror(errno));
            return false;
        }
        if (WIFSIGNALED(ending) && (!progress->in_entry || WTERMSIG(ending) == SIGPIPE)) {
            cli_error("the sweep was ended: %s", strsignal(WTERMSIG(ending)));
            return false;
        }
        if (!progress->in_entry) {
            return WEXITSTATUS(ending) == 0;
        }
        report_death(request, ending, progress);
    }
}

int check_sweep_and_sum_up(const check_request *request) {
    check_progress *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        return cli_exit_code(qm_out_of_memory());
    }
    const bool finished = supervise(request, shared);
    const check_progress totals = *shared;
    munmap(shared, sizeof *shared);
    if (!finished) {
        return CLI_EXIT_FAILURE;
    }
    if (totals.passed + totals.failed + totals.skipped == 0) {
        return CHECK_NO_CASES;
    }
    printf("%zu passed, %zu failed, %zu skipped\n", totals.passed, totals.failed, totals.skipped);
    return totals.failed == 0 ? 0 : CLI_EXIT_FAILURE;
}

static int sweep_for_report(const void *request) {
    check_request described = *(const check_request *)request;
    described.describes_device = true;
    return check_sweep_and_sum_up(&described);
}

static int sweep_and_sum_up(const cli_command *command, const check_request *request,
                            const char *report) {
    const int code = report ? cli_with_report(report, sweep_for_report, request)
                            : check_sweep_and_sum_up(request);
    return code == CHECK_NO_CASES ? cli_misuse(command, "no case matches") : code;
}

static void list_ops(char *text, size_t size) {
    size_t length = 0;
    for (qm_op_kind kind = 0; qm_op_name(kind) != NULL && length < size; kind++) {
        length += (size_t)snprintf(text + length, size - length, "%s%s", length ? "|" : "",
                                   qm_op_name(kind));
    }
}

static int run(const cli_command *command, int argc, char **argv) {
    check_request request = {0};
    const char *pattern = NULL;
    const char *report = NULL;
    int64_t threads = 3;
    int64_t timeout = 0;
    char ops[256];
    list_ops(ops, sizeof ops);
    const cli_option options[] = {
        {"-dev, --device", "NAME", "the device to check (default: cpu)", .text = &request.device},
        {"--arch", "NAME", "a GPU's table, or what hexagon-sim emulates", .text = &request.arch},
        {"-o, --op", "OP", "only this op", .text = &request.op, .choices = ops},
        {"-p, --filter", "REGEX", "only cases whose \"KERNEL CASE\" matches", .text = &pattern},
        {"--variant", "NAME", "only this variant, in the ops that have it",
         .text = &request.variant, .choices = "contiguous|permuted|packed"},
        {"--best", NULL, "skip lower instruction sets and the generic kernels",
         .flag = &request.best_only},
        {"-q, --quiet", NULL, "print only failures and the totals", .flag = &request.quiet},
        {"--report", "FILE", "also write the results and the machine's facts, to send in",
         .text = &report, .file = CLI_OUTPUT},
        {"-t, --threads", "N", "threads (default: 3)", .integer = &threads, .least = 1,
         .most = 1024},
        {"--timeout", "SECONDS", "when a case has hung (default: 30 on the CPU, else 300)",
         .integer = &timeout, .least = 1, .most = 86400},
        {0},
    };
    cli_parse(command, options, argc, argv);
    request.threads = (uint32_t)threads;
    const bool on_cpu = request.device == NULL || strcmp(request.device, "cpu") == 0;
    const unsigned usual_timeout = on_cpu ? CHECK_CPU_SECONDS : CHECK_DEVICE_SECONDS;
    request.timeout = timeout != 0 ? (unsigned)timeout : usual_timeout;
    if (pattern == NULL) {
        return sweep_and_sum_up(command, &request, report);
    }
    regex_t filter;
    if (regcomp(&filter, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) {
        return cli_misuse(command, "'%s' is not a regular expression", pattern);
    }
    request.filter = &filter;
    const int code = sweep_and_sum_up(command, &request, report);
    regfree(&filter);
    return code;
}

const cli_command cli_check = {
    .name = "check",
    .summary = "Check every kernel of a device against the reference",
    .usage = "[OPTIONS]",
    .examples = "  qmill check -q\n"
                "  qmill check --best -o attention\n"
                "  qmill check -p 'avx2/matmul/q4_k.*extreme'\n"
                "  qmill check -q --device opencl --arch gfx1100\n",
    .run = run,
};
