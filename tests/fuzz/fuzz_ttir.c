/* The compiler, up to its C. The input is TTIR or our own IR. A comment "// skip: A,B" in it turns
 * passes off, and "// passes: A,B" runs those as `qmill opt` does. */
#include "base/common.h"
#include "compiler/pipeline.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LIST_BYTES = 256 };

/* Seeds have this in their names, places and messages, and no code of ours has it. */
static const char foreign_mark = '`';

static void promise(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "broken: %s (last error: %s)\n", what, qm_last_error());
        abort();
    }
}

/* Copies the names that follow `heading` in the source, if it is there. */
static const char *find_list(const ir_job *job, const char *heading, char list[LIST_BYTES]) {
    const char *found = memmem(job->source, job->length, heading, strlen(heading));
    if (found == NULL) {
        return NULL;
    }
    found += strlen(heading);
    const size_t length = qm_min(LIST_BYTES - 1, job->length - (size_t)(found - job->source));
    memcpy(list, found, length);
    list[length] = '\0';
    list[strspn(list, "abcdefghijklmnopqrstuvwxyz,")] = '\0';
    return list;
}

static bool is_harmless(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
        if ((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7F) {
            return false;
        }
    }
    return true;
}

static bool translate(const ir_job *job, char **text) {
    const bool accepted = ir_translate(job, text) == QM_OK;
    promise(accepted || is_harmless(qm_last_error()), "an error has no control characters");
    return accepted;
}

static void check_strings_stay_strings(const char *source) {
    const char *code = strstr(source, "static void kernel(");
    promise(code != NULL && is_harmless(code), "the C has a kernel and no control characters");
    bool quoted = false;
    for (const char *c = code; *c != '\0'; c++) {
        promise(*c != (quoted ? '\n' : foreign_mark), "the input's text stays in strings");
        promise(c[0] != '?' || c[1] != '?', "the C has no trigraphs");
        quoted ^= *c == '"';
        c += *c == '\\';
    }
}

static void check_compile(ir_job job) {
    job.product = IR_PRODUCT_C;
    char *source = NULL;
    if (translate(&job, &source)) {
        check_strings_stay_strings(source);
    }
    free(source);
}

static void check_opt(ir_job job) {
    job.product = IR_PRODUCT_IR;
    char *printed = NULL;
    if (!translate(&job, &printed)) {
        return;
    }
    promise(is_harmless(printed), "printed IR has no control characters");
    job.source = printed;
    job.length = strlen(printed);
    job.only_passes = "";
    char *again = NULL;
    const qm_status status = ir_translate(&job, &again);
    promise(status == QM_ERR_LIMIT || (status == QM_OK && strcmp(again, printed) == 0),
            "printed IR reads back the same");
    free(again);
    free(printed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const targets[][2] = {{"portable", "hexagon-v73"}, {"host", "hexagon-sim"}};
    char skipped[LIST_BYTES];
    char chosen[LIST_BYTES];
    ir_job job = {(const char *)data, size};
    job.options.skip_passes = find_list(&job, "// skip: ", skipped);
    job.options.time_loops = size % 3 == 0;
    job.only_passes = find_list(&job, "// passes: ", chosen);
    for (size_t i = 0; i < QM_COUNT(targets[0]); i++) {
        promise(ir_find_target(targets[size % 2][i], &job.machine.target) == QM_OK, "a target");
        job.machine.scratch_bytes = job.machine.target->scratch_bytes;
        (job.only_passes ? check_opt : check_compile)(job);
    }
    return 0;
}
