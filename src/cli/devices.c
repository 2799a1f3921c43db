#include "cli/args.h"
#include "cli/console.h"
#include "cli/json_output.h"

#include <qmill/plan.h>

#include <string.h>

static qm_kernel_info kernel_at(const qm_device *device, size_t index) {
    qm_kernel_info kernel = {.size = sizeof kernel};
    qm_kernel_get_info(device, index, &kernel);
    return kernel;
}

static json_t *kernel_json(qm_kernel_info kernel) {
    json_t *json = json_object();
    cli_json_set(&json, "name", cli_json_text(kernel.name));
    cli_json_set(&json, "op", cli_json_text(qm_op_name(kernel.op)));
    cli_json_set(&json, "least_tokens", cli_json_count(kernel.least_tokens));
    cli_json_set(&json, "unusable", cli_json_text(kernel.unusable));
    return json;
}

static void add_details(json_t **json, const qm_device *device) {
    const qm_device_info *info = qm_device_get_info(device);
    cli_json_set(json, "description", cli_json_text(info->description));
    cli_json_set(json, "isa", cli_json_text(info->isa));
    cli_json_set(json, "features", cli_json_text(info->features));
    cli_json_set(json, "threads", cli_json_count(info->threads));
    cli_json_set(json, "queues", cli_json_count(info->queues));
    cli_json_set(json, "memory_bytes", cli_json_count(info->memory_bytes));
    cli_json_set(json, "l1_bytes", cli_json_count(info->l1_bytes));
    cli_json_set(json, "l2_bytes", cli_json_count(info->l2_bytes));
    cli_json_set(json, "scratch_bytes", cli_json_count(info->scratch_bytes));
    cli_json_set(json, "least_scratch_bytes", cli_json_count(info->least_scratch_bytes));
    cli_json_set(json, "packing_bytes", cli_json_count(info->packing_bytes));
    json_t *kernels = json_array();
    for (size_t i = 0; i < qm_kernel_count(device); i++) {
        cli_json_append(&kernels, kernel_json(kernel_at(device, i)));
    }
    cli_json_set(json, "kernels", kernels);
}

/* Entries are of one family when their names agree up to the first slash. */
static bool same_family(const char *a, const char *b) {
    return strncmp(a, b, strcspn(a, "/") + 1) == 0;
}

static bool starts_family(const qm_device *device, size_t index) {
    for (size_t i = 0; i < index; i++) {
        if (same_family(kernel_at(device, i).name, kernel_at(device, index).name)) {
            return false;
        }
    }
    return true;
}

static void print_family(const qm_device *device, const char *member) {
    size_t entries = 0;
    size_t unusable = 0;
    const char *reason = NULL;
    for (size_t i = 0; i < qm_kernel_count(device); i++) {
        const qm_kernel_info kernel = kernel_at(device, i);
        if (same_family(member, kernel.name)) {
            entries++;
            unusable += kernel.unusable != NULL;
            reason = reason ? reason : kernel.unusable;
        }
    }
    printf("    %-14.*s %3zu %s", (int)strcspn(member, "/"), member, entries,
           entries == 1 ? "entry" : "entries");
    if (reason != NULL) {
        printf(", %zu unusable: %s", unusable, reason);
    }
    putchar('\n');
}

static void print_entry(const qm_kernel_info *kernel) {
    if (kernel->unusable != NULL) {
        printf("    %-38s unusable: %s\n", kernel->name, kernel->unusable);
    } else if (kernel->least_tokens > 1) {
        printf("    %-38s from %zu tokens\n", kernel->name, kernel->least_tokens);
    } else {
        printf("    %s\n", kernel->name);
    }
}

/* Escapes the text, since a driver wrote it: a device's name, or the reason for a failure. */
static void print_heading(const char *name, const char *preface, const char *text) {
    printf("%s: %s", name, preface);
    cli_print_escaped(stdout, text, strlen(text));
    putchar('\n');
}

static void print_text(const qm_device *device, bool every_entry) {
    const qm_device_info *info = qm_device_get_info(device);
    print_heading(info->name, "", info->description);
    printf("  features    %s (using %s)\n", info->features, info->isa);
    printf("  threads     %u\n", info->threads);
    if (info->memory_bytes != 0) {
        printf("  memory      %zu MiB\n", info->memory_bytes >> 20);
    }
    if (info->l1_bytes != 0 && info->l2_bytes != 0) {
        printf("  caches      L1 %zu KiB, L2 %zu KiB\n", info->l1_bytes >> 10,
               info->l2_bytes >> 10);
    }
    printf("  scratch     %zu KiB (least: %zu KiB)\n", info->scratch_bytes >> 10,
           info->least_scratch_bytes >> 10);
    if (info->packing_bytes != 0) {
        printf("  packs       up to %zu MiB of weights\n", info->packing_bytes >> 20);
    }
    printf("  kernel table, best first\n");
    for (size_t i = 0; i < qm_kernel_count(device); i++) {
        const qm_kernel_info kernel = kernel_at(device, i);
        if (every_entry) {
            print_entry(&kernel);
        } else if (starts_family(device, i)) {
            print_family(device, kernel.name);
        }
    }
}

/* A device that cannot be opened is listed with the reason. That is a failure if it is `needed`. */
static bool list_device(const char *name, bool needed, json_t **json_list, bool every_entry) {
    qm_device *device = NULL;
    const bool opened = qm_device_open(name, NULL, &device) == QM_OK;
    if (json_list != NULL) {
        json_t *json = json_object();
        cli_json_set(&json, "name", cli_json_text(name));
        cli_json_set(&json, "error", cli_json_text(opened ? NULL : qm_last_error()));
        if (opened) {
            add_details(&json, device);
        }
        cli_json_append(json_list, json);
    } else if (opened) {
        print_text(device, every_entry);
    } else if (!needed) {
        print_heading(name, "not available: ", qm_last_error());
    } else {
        cli_error("%s: %s", name, qm_last_error());
    }
    qm_device_close(device);
    return opened || !needed;
}

static int run(const cli_command *command, int argc, char **argv) {
    const char *format = "text";
    const char *only = NULL;
    bool every_entry = false;
    const cli_option options[] = {
        {"-dev, --device", "NAME", "only this one, which loads no other driver", .text = &only},
        {"-k, --kernels", NULL, "list every entry of the kernel tables", .flag = &every_entry},
        {"-o, --output", "FORMAT", "text or json (default: text)", .text = &format,
         .choices = "text|json"},
        {0},
    };
    cli_parse(command, options, argc, argv);
    const bool as_json = strcmp(format, "json") == 0;
    json_t *list = as_json ? json_array() : NULL;
    json_t **json = as_json ? &list : NULL;
    const bool sound = list_device(only ? only : qm_device_name(0), true, json, every_entry);
    for (size_t i = 1; sound && only == NULL && qm_device_name(i) != NULL; i++) {
        list_device(qm_device_name(i), false, json, every_entry);
    }
    const int code = as_json ? cli_exit_code(cli_json_print(list)) : 0;
    return sound ? code : CLI_EXIT_FAILURE;
}

const cli_command cli_devices = {
    .name = "devices",
    .summary = "List the devices, their features, caches and kernel tables",
    .usage = "[OPTIONS]",
    .examples = "  qmill devices\n"
                "  QMILL_ISA=portable qmill devices --kernels\n"
                "  qmill devices -o json\n",
    .run = run,
};
