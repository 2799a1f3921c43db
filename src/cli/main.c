#include "base/common.h"
#include "cli/args.h"
#include "cli/console.h"
#include "cli/files.h"

#include <signal.h>
#include <string.h>

extern const cli_command cli_run;
extern const cli_command cli_quantize;
extern const cli_command cli_inspect;
extern const cli_command cli_tokenize;
extern const cli_command cli_logits;
extern const cli_command cli_perplexity;
extern const cli_command cli_imatrix;
extern const cli_command cli_bench;
extern const cli_command cli_tune;
extern const cli_command cli_exec;
extern const cli_command cli_devices;
extern const cli_command cli_explain;
extern const cli_command cli_check;
extern const cli_command cli_compile;
extern const cli_command cli_opt;

static const cli_command *const commands[] = {
    &cli_run,      &cli_exec,    &cli_quantize,   &cli_imatrix, &cli_inspect,
    &cli_tokenize, &cli_logits,  &cli_perplexity, &cli_bench,   &cli_tune,
    &cli_devices,  &cli_explain, &cli_check,      &cli_compile, &cli_opt,
};

static void print_usage(FILE *stream) {
    fputs("qmill runs quantized language models from GGUF files.\n\n"
          "Usage: qmill COMMAND [OPTIONS]\n\n",
          stream);
    for (size_t i = 0; i < QM_COUNT(commands); i++) {
        fprintf(stream, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    }
    fputs("\nExamples:\n"
          "  qmill run -m model.gguf -p 'Why is the sky blue?'\n"
          "  qmill run --help\n",
          stream);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return CLI_EXIT_MISUSE;
    }
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        printf("qmill %s\n", qm_version());
        return 0;
    }
    for (size_t i = 0; i < QM_COUNT(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0) {
            return commands[i]->run(commands[i], argc - 1, argv + 1);
        }
    }
    cli_error("unknown command '%s' (see 'qmill --help')", name);
    return CLI_EXIT_MISUSE;
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* so that no other process cuts into a line */
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then a write error, which we can clean up */
    const qm_status status = cli_files_fill_standard_descriptors();
    return status == QM_OK ? cli_files_close(dispatch(argc, argv)) : cli_exit_code(status);
}
