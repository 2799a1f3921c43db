#include "cli/profile.h"

#include "base/common.h"
#include "cli/console.h"
#include "cli/label.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ENTRIES = 256, NAME_BYTES = 64 };

typedef struct entry {
    char op[NAME_BYTES]; /* empty in the table of kernels */
    const char *kernel;
    bool integer;
    uint64_t calls;
    double bytes;
    double multiply_adds;
    double seconds;        /* as worker 0 saw them: it has a part in every op */
    double worker_seconds; /* summed over the team, as is the wait */
    double waited_seconds;
} entry;

typedef struct table {
    entry entries[MAX_ENTRIES];
    size_t count;
    entry *latest;
} table;

struct cli_profile {
    table ops;
    table kernels;
};

qm_status cli_profile_create(cli_profile **profile) {
    *profile = calloc(1, sizeof **profile);
    return *profile ? QM_OK : qm_out_of_memory();
}

/* The same op of every layer gets one name. */
static const char *name_of(const qm_span *span) {
    const char *name = cli_split_label(span->label).name;
    return *name != '\0' ? name : qm_op_name(span->op);
}

/* Once the table is full, its last entry sums everything else. */
static entry *find_entry(table *t, const char *op, const qm_span *span) {
    for (entry *e = t->entries; e < t->entries + t->count; e++) {
        if (e->kernel == span->kernel && strncmp(e->op, op, NAME_BYTES - 1) == 0) {
            return e;
        }
    }
    if (t->count == MAX_ENTRIES) {
        return &t->entries[MAX_ENTRIES - 1];
    }
    entry *e = &t->entries[t->count++];
    const bool last = t->count == MAX_ENTRIES;
    snprintf(e->op, sizeof e->op, "%s", last ? "" : op);
    e->kernel = last ? "(others)" : span->kernel;
    e->integer = span->integer;
    return e;
}

/* The spans of an op come together, worker 0's first. */
static void add_to(table *t, const char *op, const qm_span *span) {
    const double seconds = (double)(span->end - span->begin) * 1e-9;
    if (span->worker == 0) {
        t->latest = find_entry(t, op, span);
        t->latest->calls++;
        t->latest->seconds += seconds;
        t->latest->bytes += (double)span->bytes;
        t->latest->multiply_adds += (double)span->multiply_adds;
    }
    t->latest->worker_seconds += seconds;
    t->latest->waited_seconds += (double)span->waited * 1e-9;
}

void cli_profile_add(cli_profile *profile, const qm_span *span) {
    add_to(&profile->ops, name_of(span), span);
    add_to(&profile->kernels, "", span);
}

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

/* Prints the op's speed as a share of the memory or the compute ceiling, whichever is greater. */
static void print_ceiling(const entry *e, const cli_ceilings *ceilings) {
    if (ceilings == NULL || e->bytes + e->multiply_adds == 0) {
        fprintf(stderr, " %13s", "-");
        return;
    }
    const double peak = e->integer ? ceilings->integer_macs : ceilings->float_macs;
    const double memory = ratio(e->bytes, e->seconds * ceilings->read_bytes);
    const double compute = ratio(e->multiply_adds, e->seconds * peak);
    if (memory >= compute) {
        fprintf(stderr, " %4.0f%% memory ", 100 * memory);
    } else {
        fprintf(stderr, " %4.0f%% %-7s", 100 * compute, e->integer ? "integer" : "float");
    }
}

static void print_entry(const entry *e, double all_seconds, int kernel_width,
                        const cli_ceilings *ceilings) {
    fprintf(stderr, "%10.3f %5.1f%% %8" PRIu64 " %7.1f %7.1f", 1e3 * e->seconds,
            100 * ratio(e->seconds, all_seconds), e->calls, 1e-9 * ratio(e->bytes, e->seconds),
            1e-9 * ratio(e->multiply_adds, e->seconds));
    print_ceiling(e, ceilings);
    fprintf(stderr, " %7.1f%%  ", 100 * ratio(e->waited_seconds, e->worker_seconds));
    fprintf(stderr, "%-*s", e->op[0] != '\0' ? kernel_width : 0, e->kernel);
    cli_print_escaped(stderr, e->op, strlen(e->op));
    fputc('\n', stderr);
}

static int slowest_first(const void *a, const void *b) {
    const double first = ((const entry *)a)->seconds;
    const double second = ((const entry *)b)->seconds;
    return (first < second) - (first > second);
}

static void print_table(table *t, bool by_op, const cli_ceilings *ceilings) {
    double seconds = 0;
    size_t kernel_width = strlen("kernel");
    for (size_t i = 0; i < t->count; i++) {
        seconds += t->entries[i].seconds;
        kernel_width = qm_max(kernel_width, strlen(t->entries[i].kernel));
    }
    const int width = (int)kernel_width + 2;
    qsort(t->entries, t->count, sizeof(entry), slowest_first);
    fprintf(stderr, "\nBy %s, %.3f ms in all:\n", by_op ? "op" : "kernel", 1e3 * seconds);
    fprintf(stderr, "%10s %6s %8s %7s %7s %13s %8s  %-*s%s\n", "ms", "time", "calls", "GB/s",
            "GMAC/s", "of ceiling", "barrier", by_op ? width : 0, "kernel", by_op ? "op" : "");
    for (size_t i = 0; i < t->count; i++) {
        print_entry(&t->entries[i], seconds, width, ceilings);
    }
}

void cli_profile_print(cli_profile *profile, const cli_ceilings *ceilings) {
    print_table(&profile->ops, true, ceilings);
    print_table(&profile->kernels, false, ceilings);
    if (ceilings != NULL) {
        fprintf(stderr, "\nCeilings: memory %.1f GB/s, integer %.1f GMAC/s, float %.1f GMAC/s\n",
                1e-9 * ceilings->read_bytes, 1e-9 * ceilings->integer_macs,
                1e-9 * ceilings->float_macs);
    }
}
