#include "cli/compute.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/label.h"
#include "model/limits.h"
#include "runtime/device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A planned op, with its label taken apart. */
typedef struct planned_op {
    qm_plan plan;
    const char *name;
    long layer;
    bool printed;
} planned_op;

typedef struct planned_ops {
    planned_op *items; /* NULL while they are only being counted */
    size_t count;
} planned_ops;

static void collect(const qm_plan *plan, void *user) {
    planned_ops *list = user;
    if (list->items != NULL) {
        const cli_label label = cli_split_label(plan->label);
        list->items[list->count] = (planned_op){*plan, label.name, label.layer};
    }
    list->count++;
}

/* What a pass asks of a team. */
typedef struct team_summary {
    size_t barriers;
    double speedup_bound; /* over one thread */
} team_summary;

/* An op takes as long as its bytes or its arithmetic. A core does about this many operations in the
 * time that it reads a byte. */
static double work_of(const qm_plan *plan) {
    enum { OPERATIONS_PER_BYTE = 16 };
    return fmax((double)plan->bytes, (double)plan->operations / OPERATIONS_PER_BYTE);
}

/* Ops that are fused share their phases. If a phase's tiles are alike, it lasts for as many of them
 * as its busiest worker takes. */
static team_summary summarize(const planned_ops *list) {
    team_summary summary = {0};
    double alone = 0;
    double together = 0;
    for (size_t i = 0; i < list->count;) {
        const size_t threads = list->items[i].plan.threads;
        size_t tiles = 0;
        double work = 0;
        do {
            const qm_plan *plan = &list->items[i++].plan;
            summary.barriers += plan->barriers;
            tiles += plan->tiles;
            work += work_of(plan);
        } while (i < list->count && list->items[i].plan.fusion != NULL);
        alone += work;
        together += tiles ? work * (double)qm_div_up(tiles, threads) / (double)tiles : work;
    }
    summary.speedup_bound = together > 0 ? alone / together : 1;
    return summary;
}

static json_t *tile_json(qm_tile tile) {
    json_t *json = json_object();
    cli_json_set(&json, "rows", cli_json_count(tile.rows));
    cli_json_set(&json, "tokens", cli_json_count(tile.tokens));
    cli_json_set(&json, "depth", cli_json_count(tile.depth));
    return json;
}

static json_t *plan_json(const qm_plan *plan) {
    json_t *json = json_object();
    cli_json_set(&json, "label", cli_json_text(plan->label));
    cli_json_set(&json, "op", cli_json_text(qm_op_name(plan->op)));
    cli_json_set(&json, "kernel", cli_json_text(plan->kernel));
    cli_json_set(&json, "fallback", json_boolean(plan->fallback));
    cli_json_set(&json, "fusion", plan->fusion ? cli_json_text(plan->fusion) : json_null());
    cli_json_set(&json, "threads", cli_json_count(plan->threads));
    cli_json_set(&json, "tile", tile_json(plan->tile));
    cli_json_set(&json, "register_tile", tile_json(plan->register_tile));
    cli_json_set(&json, "tiles", cli_json_count(plan->tiles));
    cli_json_set(&json, "barriers", cli_json_count(plan->barriers));
    cli_json_set(&json, "stages", cli_json_count(plan->stages));
    cli_json_set(&json, "shared_bytes", cli_json_count(plan->shared_bytes));
    cli_json_set(&json, "private_bytes", cli_json_count(plan->private_bytes));
    cli_json_set(&json, "working_set_bytes", cli_json_count(plan->working_set_bytes));
    cli_json_set(&json, "bytes", cli_json_count(plan->bytes));
    cli_json_set(&json, "operations", cli_json_count(plan->operations));
    json_t *rejected = json_array();
    for (size_t i = 0; i < plan->rejection_count; i++) {
        cli_json_append(&rejected, json_pack("{s:s?, s:o}", "kernel", plan->rejections[i].kernel,
                                             "reason", cli_json_text(plan->rejections[i].reason)));
    }
    cli_json_set(&json, "rejected", rejected);
    return json;
}

static qm_status print_json(const qm_device *device, size_t batch, const planned_ops *list) {
    const team_summary team = summarize(list);
    json_t *ops = json_array();
    for (size_t i = 0; i < list->count; i++) {
        cli_json_append(&ops, plan_json(&list->items[i].plan));
    }
    json_t *json = json_object();
    cli_json_set(&json, "device", cli_json_text(device->info.name));
    cli_json_set(&json, "isa", cli_json_text(device->info.isa));
    cli_json_set(&json, "tuning", cli_json_text(qm_tuning_in_use(&device->tuning_file)));
    cli_json_set(&json, "batch", cli_json_count(batch));
    cli_json_set(&json, "barriers", cli_json_count(team.barriers));
    cli_json_set(&json, "speedup_bound",
                 team.barriers ? cli_json_real(team.speedup_bound) : json_null());
    cli_json_set(&json, "ops", ops);
    return cli_json_print(json);
}

/* Whether two ops would print alike, but for their layers. */
static bool look_alike(const planned_op *first, const planned_op *second) {
    const qm_plan *a = &first->plan;
    const qm_plan *b = &second->plan;
    return strcmp(first->name, second->name) == 0 && a->kernel == b->kernel &&
           a->threads == b->threads && memcmp(&a->tile, &b->tile, sizeof a->tile) == 0 &&
           a->tiles == b->tiles && a->barriers == b->barriers && a->stages == b->stages &&
           a->shared_bytes == b->shared_bytes && a->private_bytes == b->private_bytes &&
           a->fusion == b->fusion &&
           memcmp(a->rejections, b->rejections, sizeof a->rejections) == 0;
}

static void print_range(const char *separator, long first, long last) {
    printf("%s%ld", separator, first);
    if (last > first) {
        printf("-%ld", last);
    }
}

/* Prints the layers that share an op's plan, as "0-2,5", and marks their ops as printed. */
static void print_layers(planned_op *op, planned_op *end) {
    const char *separator = "  ";
    long first = op->layer;
    long last = first;
    for (planned_op *other = op + 1; other < end; other++) {
        if (!look_alike(op, other)) {
            continue;
        }
        other->printed = true;
        if (other->layer != last + 1) {
            print_range(separator, first, last);
            separator = ",";
            first = other->layer;
        }
        last = other->layer;
    }
    print_range(separator, first, last);
}

static void print_line(planned_op *e, planned_op *end) {
    const qm_plan *plan = &e->plan;
    char tile[40];
    if (plan->tile.tokens == 0) {
        snprintf(tile, sizeof tile, "%u", plan->tile.rows);
    } else {
        snprintf(tile, sizeof tile, "%ux%ux%u", plan->tile.rows, plan->tile.tokens,
                 plan->tile.depth);
    }
    printf("%-16s %-33s %7u %13s %6zu %8zu %6zu %6zuK %6zuK", e->name, plan->kernel, plan->threads,
           tile, plan->tiles, plan->barriers, plan->stages, qm_div_up(plan->shared_bytes, 1024),
           qm_div_up(plan->private_bytes, 1024));
    if (e->layer != CLI_NO_LAYER) {
        print_layers(e, end);
    }
    printf("%s\n", plan->fallback ? "  FALLBACK" : "");
    if (plan->fusion != NULL) {
        printf("%12s fused with %s: %s\n", "", e[-1].name, plan->fusion);
    }
    for (size_t i = 0; i < plan->rejection_count; i++) {
        printf("%12s not %s: %s\n", "", plan->rejections[i].kernel, plan->rejections[i].reason);
    }
    e->printed = true;
}

/* One line for each way in which an op is planned, with the lines of one op together. */
static void print_text(const qm_device *device, size_t batch, const planned_ops *list) {
    planned_op *end = list->items + list->count;
    size_t fallbacks = 0;
    size_t fused = 0;
    printf("%s (%s), %zu token%s a pass. A tile is rows x tokens x depth.\n", device->info.name,
           device->info.isa, batch, batch == 1 ? "" : "s");
    const char *tuning = qm_tuning_in_use(&device->tuning_file);
    if (tuning != NULL) {
        printf("It uses what 'qmill tune' stored in ");
        cli_print_escaped(stdout, tuning, strlen(tuning));
        printf(".\n");
    }
    printf("\n%-16s %-33s %7s %13s %6s %8s %6s %7s %7s  %s\n", "op", "kernel", "threads", "tile",
           "tiles", "barriers", "stages", "shared", "private", "layers");
    for (planned_op *e = list->items; e < end; e++) {
        fallbacks += e->plan.fallback;
        fused += e->plan.fusion != NULL;
        if (e->printed) {
            continue;
        }
        for (planned_op *other = e; other < end; other++) {
            if (!other->printed && strcmp(other->name, e->name) == 0) {
                print_line(other, end);
            }
        }
    }
    printf("\n%zu ops, %zu fused, %zu on a fallback\n", list->count, fused, fallbacks);
    const team_summary team = summarize(list);
    if (team.barriers > 0) {
        printf("%zu barriers; these tiles let %u threads be at most %.1f times as fast as one\n",
               team.barriers, device->limits.threads, team.speedup_bound);
    }
}

static qm_status explain(qm_context *context, const qm_device *device, size_t batch, bool json) {
    planned_ops counted = {0};
    QM_TRY(qm_context_explain(context, batch, collect, &counted));
    planned_ops list = {.items = calloc(counted.count + 1, sizeof(planned_op))};
    qm_status status =
        list.items ? qm_context_explain(context, batch, collect, &list) : qm_out_of_memory();
    if (status == QM_OK && json) {
        status = print_json(device, batch, &list);
    } else if (status == QM_OK) {
        print_text(device, batch, &list);
    }
    free(list.items);
    return status;
}

static int run(const cli_command *command, int argc, char **argv) {
    const char *model_path = NULL;
    const char *format = "text";
    int64_t batch = 1;
    int64_t capacity = 4096;
    cli_compute compute = {.only_plans = true};
    const cli_option options[] = {
        {"-m, --model", "FILE", "the GGUF model", .required = true, .text = &model_path,
         .file = CLI_MODEL},
        {"-b, --batch-size", "N", "tokens in the pass (default: 1)", .integer = &batch, .least = 1,
         .most = QM_MAX_CONTEXT},
        {"-c, --ctx-size", "N", "tokens that the context holds (default: 4096)",
         .integer = &capacity, .least = 1, .most = QM_MAX_CONTEXT},
        {"-o, --output", "FORMAT", "text or json (default: text)", .text = &format,
         .choices = "text|json"},
        {.more = cli_cache_options(&compute)},
        {.more = cli_compute_options(&compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    const qm_context_options sizes =
        cli_context_options(&compute, qm_max((size_t)capacity, (size_t)batch), (size_t)batch);
    qm_context *context = NULL;
    qm_status status = cli_compute_outline(&compute, model_path);
    if (status == QM_OK) {
        status = cli_compute_load(&compute, &sizes);
    }
    if (status == QM_OK) {
        status = qm_context_create(compute.model, &sizes, &context);
    }
    if (status == QM_OK) {
        status = explain(context, compute.device, (size_t)batch, strcmp(format, "json") == 0);
    }
    qm_context_release(context);
    return cli_compute_finish(&compute, status);
}

const cli_command cli_explain = {
    .name = "explain",
    .summary = "Show the kernel that each op of a model gets, and why",
    .usage = "-m MODEL [OPTIONS]",
    .examples = "  qmill explain -m model.gguf\n"
                "  qmill explain -m model.gguf -b 256 --scratch 1M -o json\n"
                "  qmill explain -m model.gguf --arch gfx1100\n",
    .run = run,
};
