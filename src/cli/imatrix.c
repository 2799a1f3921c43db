#include "base/clock.h"
#include "base/common.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "cli/text_input.h"
#include "model/limits.h"

#include <qmill/quantize.h>

#include <stdlib.h>

static qm_status show_progress(double fraction, void *user) {
    cli_progress_timed("calibrating", fraction, *(const double *)user);
    return cli_take_interrupt() ? QM_FAIL(QM_ERR_CANCELLED, "interrupted; nothing was written")
                                : QM_OK;
}

static int run(const cli_command *command, int argc, char **argv) {
    const char *model = NULL;
    const char *text_path = NULL;
    const char *output = NULL;
    int64_t chunk_size = 0;
    int64_t chunks = 0;
    cli_compute compute = {0};
    const cli_option table[] = {
        {"-m, --model", "FILE", "a GGUF file", .required = true, .text = &model, .file = CLI_MODEL},
        {"-f, --file", "FILE", "the text; - is standard input", .required = true,
         .text = &text_path, .file = CLI_INPUT},
        {"-o, --output", "FILE", "the importance matrix to write, as a GGUF", .required = true,
         .text = &output, .file = CLI_OUTPUT},
        {"-c, --ctx-size", "N", "tokens in a chunk (default 512)", .integer = &chunk_size,
         .least = 1, .most = QM_MAX_CONTEXT},
        {"--chunks", "N", "use at most this many (default: all)", .integer = &chunks, .least = 1,
         .most = INT32_MAX},
        {.more = cli_compute_options(&compute)},
        {0},
    };
    cli_parse(command, table, argc, argv);
    char *text = NULL;
    size_t length = 0;
    qm_status status = cli_read_prose(text_path, &text, &length);
    cli_catch_termination();
    if (status == QM_OK) {
        status = cli_compute_open(&compute);
    }
    if (status == QM_OK) {
        double start = qm_seconds_now();
        const qm_calibration_text calibration = {sizeof calibration, text, length,
                                                 (uint32_t)chunk_size, (uint32_t)chunks};
        const qm_importance_options options = {sizeof options, show_progress, cli_warn, &start};
        status = qm_importance_write(compute.device, model, output, &calibration, &options);
    }
    cli_progress_clear();
    free(text);
    return cli_compute_finish(&compute, status);
}

const cli_command cli_imatrix = {
    .name = "imatrix",
    .summary = "Write an importance matrix, for quantize or for llama-quantize",
    .usage = "-m MODEL -f TEXT -o FILE [OPTIONS]",
    .examples = "  qmill imatrix -m model-f16.gguf -f wiki.test.raw -o imatrix.gguf\n",
    .run = run,
};
