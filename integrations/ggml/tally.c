#include "tally.h"

#include "translation.h"
#include "weights.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MOST_LINES = 64, LINE_BYTES = 160, MESSAGE_BYTES = 1024 };

static bool summed_up;
static char lines[MOST_LINES][LINE_BYTES]; /* what has been said already */
static size_t line_count;
static atomic_size_t taken[TALLIED_OPS];
static atomic_size_t left[TALLIED_OPS];

/* The host logs from a thread of its own, so a message is written in one call. Tensor names come
 * from the model's file, and may hold control characters. */
__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; *at != '\0'; at++) {
        if (*at < ' ' || *at > '~') {
            *at = '?';
        }
    }
    fprintf(stderr, "qmill: %s\n", text);
}

static bool is_news(const char text[LINE_BYTES]) {
    for (size_t i = 0; i < line_count; i++) {
        if (strcmp(lines[i], text) == 0) {
            return false;
        }
    }
    if (line_count == MOST_LINES) {
        return false;
    }
    memcpy(lines[line_count++], text, LINE_BYTES);
    return true;
}

/* Sizes differ from one batch to the next, so a reason counts only up to its first number. */
static bool is_new_reason(const host_tensor *node, const char *refusal) {
    int length = 0;
    while (refusal[length] != '\0' &&
           !(refusal[length] == ' ' && isdigit((unsigned char)refusal[length + 1]))) {
        length++;
    }
    char reason[LINE_BYTES] = "";
    snprintf(reason, sizeof reason, "%s %.*s", ggml.op_name(node->op), length, refusal);
    return is_news(reason);
}

void tally_failure(const char *reason) {
    say("%s", reason);
}

void tally_node(tally *graph, const host_tensor *node, const char *refusal, bool is_heavy) {
    const host_tensor *weights = node->src[0];
    const bool has_weights = node_is_product(node) && weights->op == GGML_OP_NONE &&
                             !(weights->flags & GGML_TENSOR_FLAG_INPUT);
    (refusal ? graph->left : graph->taken)[qm_min(node->op, TALLIED_OPS - 1)]++;
    if (host_op_is(node, "FLASH_ATTN_EXT")) {
        graph->attentions++;
        graph->attentions_taken += refusal == NULL;
    } else if (has_weights) {
        const double bytes = (double)ggml.nbytes(weights);
        graph->matrices++;
        graph->matrices_taken += refusal == NULL;
        graph->bytes += bytes;
        graph->bytes_taken += refusal == NULL ? bytes : 0;
        graph->bytes_packed += refusal == NULL && packed_weights_of(weights) ? bytes : 0;
    }
    const bool lists_each = plugin_verbose && has_weights && !summed_up;
    if (refusal != NULL && (is_heavy || plugin_verbose) &&
        (is_new_reason(node, refusal) || lists_each)) {
        say("left to ggml: %s of %s: %s", ggml.op_name(node->op),
            has_weights ? weights->name : node->name, refusal);
    }
}

void tally_graph(const tally *graph) {
    if (graph->matrices <= 1 || graph->bytes == 0) {
        return;
    }
    char line[LINE_BYTES] = "";
    snprintf(line, sizeof line,
             "took %zu of %zu weight matrices (%.0f%% of their bytes, %.0f%% packed) "
             "and %zu of %zu attentions, on %s",
             graph->matrices_taken, graph->matrices, 100 * graph->bytes_taken / graph->bytes,
             100 * graph->bytes_packed / graph->bytes, graph->attentions_taken, graph->attentions,
             qm_device_get_info(plugin_cpu)->isa);
    if (is_news(line)) {
        say("%s", line);
    }
    summed_up = true;
}

void tally_run(const tally *graph) {
    for (size_t op = 0; plugin_verbose && op < TALLIED_OPS; op++) {
        atomic_fetch_add(&taken[op], graph->taken[op]);
        atomic_fetch_add(&left[op], graph->left[op]);
    }
}

void tally_totals(void) {
    for (size_t op = 0; op < TALLIED_OPS; op++) {
        if (atomic_load(&taken[op]) + atomic_load(&left[op]) > 0) {
            say("%s: %zu taken, %zu left", ggml.op_name((enum ggml_op)op), atomic_load(&taken[op]),
                atomic_load(&left[op]));
        }
    }
}
