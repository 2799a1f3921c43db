/* qmill check: its options. */
#include "cli/args.h"
#include "cli/check/supervisor.h"
#include "cli/console.h"
#include "cli/machine_report.h"

#include <string.h>

static int sweep_for_report(const void *request) {
    check_request described = *(const check_request *)request;
    described.describes_device = true;
    return check_sweep_and_sum_up(&described);
}

static int carry_out(const cli_command *command, const check_request *request, const char *report) {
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
        return carry_out(command, &request, report);
    }
    regex_t filter;
    if (regcomp(&filter, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) {
        return cli_misuse(command, "'%s' is not a regular expression", pattern);
    }
    request.filter = &filter;
    const int code = carry_out(command, &request, report);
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
