/* qmill compile and qmill opt: the Triton compiler with no Python and no device. */
#include "base/common.h"
#include "base/output_file.h"
#include "cli/args.h"
#include "cli/console.h"
#include "compiler/ir/ir.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct request {
    ir_job job;
    const char *target;
    const char *emit;
    const char *output;
    bool print_after_all;

    char *source;
    char *text;
    void *built;
} request;

static void print_stage(const char *stage, const char *text, void *unused) {
    (void)unused;
    fprintf(stderr, "// after %s\n%s", stage, text);
}

/* Reads at most one byte over the limit, which is enough for the compiler to refuse the file. */
static qm_status read_source(request *r) {
    const char *path = r->job.options.name;
    r->job.source = r->source = malloc(IR_MAX_SOURCE_BYTES + 1);
    if (r->source == NULL) {
        return qm_out_of_memory();
    }
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (file == NULL) {
        return QM_FAIL(QM_ERR_IO, "cannot open %s: %s", path, strerror(errno));
    }
    r->job.length = fread(r->source, 1, IR_MAX_SOURCE_BYTES + 1, file);
    const qm_status status =
        ferror(file) ? QM_FAIL(QM_ERR_IO, "cannot read %s: %s", path, strerror(errno)) : QM_OK;
    if (file != stdin) {
        fclose(file);
    }
    return status;
}

static qm_status deliver(const request *r, const void *data, size_t bytes) {
    if (r->output != NULL && strcmp(r->output, "-") != 0) {
        return qm_output_file_save(r->output, data, bytes);
    }
    fwrite(data, 1, bytes, stdout); /* main() reports a failure */
    return QM_OK;
}

static qm_status carry_out(request *r) {
    ir_job *job = &r->job;
    QM_TRY(ir_find_target(r->target, &job->machine.target));
    if (job->machine.scratch_bytes == 0) {
        job->machine.scratch_bytes = job->machine.target->scratch_bytes;
    }
    QM_TRY(read_source(r));
    job->product = strcmp(r->emit, "ir") == 0 ? IR_PRODUCT_IR : IR_PRODUCT_C;
    job->options.dump = r->print_after_all ? print_stage : NULL;
    QM_TRY(ir_translate(job, &r->text));
    if (job->product == IR_PRODUCT_IR || strcmp(r->emit, "c") == 0) {
        return deliver(r, r->text, strlen(r->text));
    }
    const ir_artefact artefact = strcmp(r->emit, "asm") == 0 ? IR_ASSEMBLY : IR_SHARED_OBJECT;
    qm_cache_entry entry;
    size_t bytes = 0;
    QM_TRY(ir_build(r->text, job->machine.target, artefact, job->options.always_compile, &entry));
    QM_TRY(qm_cache_read(&entry, &r->built, &bytes));
    return deliver(r, r->built, bytes);
}

static int run(const cli_command *command, request *r, const cli_option *own, int argc,
               char **argv) {
    const cli_option options[] = {
        {NULL, "KERNEL", "TTIR; - is standard input", .required = true,
         .text = &r->job.options.name, .file = CLI_INPUT},
        {.more = own},
        {"--target", "NAME", "host (the default), portable, hexagon-sim, hexagon-v73, -v75 or -v79",
         .text = &r->target},
        {"-o, --output", "FILE", "instead of standard output", .text = &r->output,
         .file = CLI_OUTPUT_OR_STDOUT},
        {"--skip", "A,B", "passes to turn off", .text = &r->job.options.skip_passes},
        {"--scratch", "BYTES", "one worker's scratch budget",
         .bytes = &r->job.machine.scratch_bytes},
        {"--print-after-all", NULL, "print the IR after each pass, on standard error",
         .flag = &r->print_after_all},
        {0},
    };
    cli_parse(command, options, argc, argv);
    if (strcmp(r->emit, "so") == 0 && r->output == NULL) {
        return cli_misuse(command, "a shared object needs --output");
    }
    const int code = cli_exit_code(carry_out(r));
    free(r->source);
    free(r->text);
    free(r->built);
    return code;
}

static int compile(const cli_command *command, int argc, char **argv) {
    request r = {.target = "host", .emit = "so"};
    const cli_option own[] = {
        {"--emit", "KIND", "what to make", .text = &r.emit, .choices = "ir|c|asm|so"},
        {"--time-loops", NULL, "count the time in each loop, for qm_function_loop()",
         .flag = &r.job.options.time_loops},
        {"--always-compile", NULL, "even if the cache has the result",
         .flag = &r.job.options.always_compile},
        {0},
    };
    return run(command, &r, own, argc, argv);
}

static int opt(const cli_command *command, int argc, char **argv) {
    request r = {.target = "host", .emit = "ir"};
    const cli_option own[] = {
        {"--passes", "A,B", "the passes to run, in order; default: the whole pipeline",
         .text = &r.job.only_passes},
        {0},
    };
    return run(command, &r, own, argc, argv);
}

const cli_command cli_compile = {
    .name = "compile",
    .summary = "Compile a Triton kernel for a CPU or Hexagon",
    .usage = "KERNEL [OPTIONS]",
    .examples = "  qmill compile examples/scale.ttir -o scale.so\n"
                "  qmill compile examples/scale.ttir --target hexagon-v73 --emit asm\n",
    .run = compile,
};

const cli_command cli_opt = {
    .name = "opt",
    .summary = "Run compiler passes on a Triton kernel, and print the IR",
    .usage = "KERNEL [OPTIONS]",
    .examples = "  qmill opt examples/scale.ttir --passes fuse,lower --print-after-all\n",
    .run = opt,
};
