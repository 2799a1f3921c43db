#include "cli/check/sweep.h"

#include "base/clock.h"
#include "cli/console.h"
#include "runtime/device.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct check_subject {
    const check_request *request;
    check_progress *progress;
    check_rig rig;
    bool filtered; /* a case was filtered out, so the kernel may never have run */
};

static bool matches(const regex_t *filter, const char *kernel, const char *name) {
    char text[sizeof(check_activity)];
    snprintf(text, sizeof text, "%s %s", kernel, name);
    return regexec(filter, text, 0, NULL, 0) == 0;
}

static bool passes_filter(const check_request *request, const char *kernel, const char *name) {
    char former[QM_KERNEL_NAME_BYTES];
    qm_kernel_former_name(kernel, former);
    return request->filter == NULL || matches(request->filter, kernel, name) ||
           matches(request->filter, former, name);
}

static bool is_out_of_time(const check_request *request) {
    return request->deadline != 0 && qm_seconds_now() > request->deadline;
}

static void begin_activity(const check_request *request, check_progress *progress,
                           const char *kernel, const char *name) {
    check_activity *activity = &progress->activity;
    snprintf(activity->kernel, sizeof activity->kernel, "%s", kernel);
    snprintf(activity->name, sizeof activity->name, "%s", name);
    activity->variant[0] = '\0';
    alarm(request->timeout);
}

/* The timeout must not count time spent blocked on whoever reads the output. */
static void print_line(const char *verdict, const check_activity *activity, const char *reason) {
    alarm(0);
    printf("%-4s  %-34s %s", verdict, activity->kernel, activity->name);
    if (reason != NULL && activity->variant[0] != '\0') {
        printf(" (%s)", activity->variant);
    }
    if (reason != NULL) {
        fputs(": ", stdout);
        cli_print_escaped(stdout, reason, strlen(reason));
    }
    putchar('\n');
    fflush(stdout);
}

void check_report_failure(check_progress *progress, const char *reason) {
    progress->failed++;
    print_line("FAIL", &progress->activity, reason);
}

/* FNV-1a. A case has the same operands in every run, whatever the filter. */
static uint64_t seed_of(const char *name) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (; *name != '\0'; name++) {
        hash = (hash ^ (uint8_t)*name) * 0x100000001B3U;
    }
    return hash;
}

void check_try(check_subject *subject, const qm_case *c, const char *name, ...) {
    check_progress *progress = subject->progress;
    char text[sizeof progress->activity.name];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(text, sizeof text, name, arguments);
    va_end(arguments);
    if (is_out_of_time(subject->request) ||
        !passes_filter(subject->request, subject->rig.entry_name, text)) {
        subject->filtered = true;
        return;
    }
    begin_activity(subject->request, progress, subject->rig.entry_name, text);
    if (check_run_case(&subject->rig, c, seed_of(text), &progress->activity) != QM_OK) {
        check_report_failure(progress, qm_last_error());
        return;
    }
    progress->passed++;
    if (!subject->request->quiet) {
        print_line("ok", &progress->activity, NULL);
    }
}

qm_plan check_probe(const check_subject *subject, const qm_case *c) {
    qm_tensor in[QM_OP_INPUTS];
    const qm_tensor out = qm_case_view(&c->out);
    qm_op op = c->op;
    op.size = sizeof op;
    op.out = &out;
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        in[i] = qm_case_view(&c->in[i]);
        op.in[i] = c->in[i].present ? &in[i] : NULL;
    }
    qm_plan plan = {.size = sizeof plan};
    qm_op_explain(subject->rig.roomy, &op, &plan); /* if this fails, so will the cases */
    qm_tile *const tiles[] = {&plan.tile, &plan.register_tile};
    for (size_t i = 0; i < QM_COUNT(tiles); i++) {
        tiles[i]->rows += tiles[i]->rows == 0;
        tiles[i]->tokens += tiles[i]->tokens == 0;
        tiles[i]->depth += tiles[i]->depth == 0;
    }
    return plan;
}

static void try_weight_types(check_subject *subject, const qm_kernel *entry) {
    const qm_format *format = NULL;
    for (size_t i = 0; (format = qm_format_at(i)) != NULL; i++) {
        if (entry->type != QM_EVERY_TYPE && entry->type != format->type) {
            continue;
        }
        if (qm_op_is_matmul(entry->op)) {
            check_matmul_cases(subject, entry, format->type);
        } else {
            check_defined_cases(subject, entry->op, format->type);
        }
    }
}

static void try_cases(check_subject *subject, const qm_kernel *entry) {
    if (entry->op == QM_OP_ATTENTION) {
        check_attention_cases(subject,
                              strcmp(qm_device_get_info(subject->rig.roomy)->name, "cpu") == 0);
    } else if (entry->op == QM_OP_TASK) {
        check_task_cases(subject);
    } else if (qm_op_takes_weights(qm_op_defs[entry->op])) {
        try_weight_types(subject, entry);
    } else {
        check_defined_cases(subject, entry->op, QM_TYPE_F32);
    }
}

/* The names of the entries that would be taken before this one, to be freed. */
static char *list_better_entries(const qm_table *table, const qm_kernel *entry) {
    char *list = calloc(table->count + 1, QM_KERNEL_NAME_BYTES);
    size_t length = 0;
    for (const qm_kernel *other = &table->entries[table->starts[entry->op]]; list && other < entry;
         other++) {
        if (other->type == entry->type || other->type == QM_EVERY_TYPE ||
            entry->type == QM_EVERY_TYPE) {
            length += (size_t)snprintf(list + length, QM_KERNEL_NAME_BYTES + 1, "%s,", other->name);
        }
    }
    return list;
}

/* An entry whose name starts with an instruction set is run with that as the cap, so that weights
 * are packed as they would be on such hardware. */
static void find_isa(const qm_device *device, const qm_kernel *entry, char *isa) {
    const size_t length = strcspn(entry->name, "/");
    const char *word = device->info.features ? device->info.features : "";
    for (; *word != '\0'; word += strspn(word, " ")) {
        const size_t word_length = strcspn(word, " ");
        if (word_length == length && strncmp(word, entry->name, length) == 0) {
            memcpy(isa, word, length);
        }
        word += word_length;
    }
}

/* Shows only that a GPU has disabled a kernel. The sweep runs slow kernels on purpose. */
static void print_warning(const char *message, void *user) {
    if (strstr(message, "is disabled") != NULL) {
        cli_warn(message, user);
    }
}

/* Opens the devices on which the entry is the first choice. */
static qm_status open_rig(const check_request *request, const qm_device *device,
                          const qm_kernel *entry, check_rig *rig) {
    char isa[QM_KERNEL_NAME_BYTES] = "";
    find_isa(device, entry, isa);
    char *better_entries = list_better_entries(&device->table, entry);
    if (better_entries == NULL) {
        return qm_out_of_memory();
    }
    qm_device_options options = {
        .size = sizeof options,
        .threads = request->threads,
        .isa = isa[0] != '\0' ? isa : NULL,
        .skip_kernels = better_entries,
        .arch = request->arch,
        .log = print_warning,
    };
    qm_status status = qm_device_open(request->device, &options, &rig->roomy);
    if (status == QM_OK) {
        options.scratch_bytes = qm_device_get_info(rig->roomy)->least_scratch_bytes;
        status = qm_device_open(request->device, &options, &rig->tight);
    }
    free(better_entries);
    /* A product's cases have as many tokens as its entry asks for. Attention's do not, so the entry
     * is made to take any number. */
    if (status == QM_OK && entry->op == QM_OP_ATTENTION && entry->least_tokens > 0) {
        const size_t index = (size_t)(entry - device->table.entries);
        rig->roomy->table.entries[index].least_tokens = 0;
    }
    return status;
}

static void check_entry(const check_request *request, const qm_device *device,
                        const qm_kernel *entry, check_progress *progress) {
    check_subject subject = {.request = request,
                             .progress = progress,
                             .rig = {.entry_name = entry->name, .only_variant = request->variant}};
    qm_status status = open_rig(request, device, entry, &subject.rig);
    if (status == QM_OK) {
        try_cases(&subject, entry);
        begin_activity(request, progress, entry->name, "entry");
        if (!subject.rig.entry_entered && !subject.filtered) {
            status = QM_FAIL(QM_ERR_DEVICE, "it can launch, but was never entered");
        }
    }
    if (status != QM_OK) {
        check_report_failure(progress, qm_last_error());
    }
    check_rig_free(&subject.rig);
}

/* NULL for an entry that is to be checked. */
static const char *reason_to_skip(const check_request *request, const qm_device *device,
                                  const qm_kernel *entry) {
    if (entry->unusable != NULL) {
        return entry->unusable;
    }
    if (is_out_of_time(request)) {
        return "the time ran out";
    }
    if (entry->op == QM_OP_TASK && !device->backend->runs_host_functions) {
        return "the device cannot run the host's functions";
    }
    return request->best_only && entry->slow ? "the device has better entries" : NULL;
}

static void skip_entry(const check_request *request, const qm_kernel *entry, const char *reason,
                       check_progress *progress) {
    if (!passes_filter(request, entry->name, "")) {
        return;
    }
    progress->skipped++;
    if (!request->quiet) {
        print_line("skip", &progress->activity, reason);
    }
}

static void describe(const qm_device_info *info) {
    printf("%s: ", info->name);
    cli_print_escaped(stdout, info->description, strlen(info->description));
    printf("\n%s, %u threads, %zu KiB of scratch, %zu MiB of memory\n", info->features,
           info->threads, info->scratch_bytes >> 10, info->memory_bytes >> 20);
    fflush(stdout);
}

qm_status check_sweep(const check_request *request, check_progress *progress) {
    qm_device *device = NULL;
    const qm_device_options options = {.size = sizeof options, .arch = request->arch};
    QM_TRY(qm_device_open(request->device, &options, &device));
    if (request->describes_device && progress->next_entry == 0) {
        describe(&device->info);
    }
    while (progress->next_entry < device->table.count) {
        /* Products are the first entries, and by far the most. With a deadline the walk goes
         * backwards, so that only they are cut. */
        const size_t turn = progress->next_entry++;
        const qm_kernel *entry =
            &device->table.entries[request->deadline != 0 ? device->table.count - 1 - turn : turn];
        const bool in_shard = turn % qm_max(1, request->shards) == request->shard;
        const bool is_asked_for =
            request->op == NULL || strcmp(request->op, qm_op_name(entry->op)) == 0;
        if (!in_shard || !is_asked_for) {
            continue;
        }
        progress->in_entry = true;
        begin_activity(request, progress, entry->name, "entry");
        const char *reason = reason_to_skip(request, device, entry);
        if (reason != NULL) {
            skip_entry(request, entry, reason, progress);
        } else {
            check_entry(request, device, entry, progress);
        }
        alarm(0);
        progress->in_entry = false;
    }
    qm_device_close(device);
    return QM_OK;
}
