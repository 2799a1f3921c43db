/* qmill inspect: what a GGUF file holds. */
#include "base/common.h"
#include "base/utf8.h"
#include "cli/args.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "format/format.h"
#include "gguf/reader.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* How much of a long value the text form shows. JSON has all of it. */
enum { SHOWN_ELEMENTS = 6, SHOWN_BYTES = 60, NAME_COLUMN = 42 };

static const char *const value_type_names[] = {
    [QM_GGUF_U8] = "u8",   [QM_GGUF_I8] = "i8",     [QM_GGUF_U16] = "u16",
    [QM_GGUF_I16] = "i16", [QM_GGUF_U32] = "u32",   [QM_GGUF_I32] = "i32",
    [QM_GGUF_U64] = "u64", [QM_GGUF_I64] = "i64",   [QM_GGUF_F32] = "f32",
    [QM_GGUF_F64] = "f64", [QM_GGUF_BOOL] = "bool", [QM_GGUF_STRING] = "string",
};

typedef struct label {
    char text[32];
} label;

static label type_label(qm_type type) {
    label name;
    if (qm_type_name(type) != NULL) {
        snprintf(name.text, sizeof name.text, "%s", qm_type_name(type));
    } else {
        const bool foreign = type / QM_GGUF_FOREIGN_TYPE == 1;
        snprintf(name.text, sizeof name.text, "unknown(%" PRIu32 ")",
                 foreign ? type - QM_GGUF_FOREIGN_TYPE : type);
    }
    return name;
}

static uint64_t element_count(const qm_gguf_tensor *tensor) {
    return tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

typedef struct totals {
    size_t tensors;
    uint64_t elements;
    uint64_t bytes;
} totals;

/* Over the tensors of one type, or over all for NULL. */
static totals add_up(const qm_gguf *file, const qm_format *format) {
    totals sum = {0};
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        const qm_gguf_tensor *tensor = qm_gguf_tensor_at(file, i);
        if (format == NULL || tensor->type == format->type) {
            sum.tensors++;
            sum.elements += element_count(tensor);
            sum.bytes += tensor->bytes;
        }
    }
    return sum;
}

/* One element of an entry, in whichever member suits its type. */
typedef struct element {
    enum { SIGNED, UNSIGNED, REAL, BOOLEAN, STRING } kind;
    int64_t integer;
    uint64_t natural;
    double real;
    qm_string string;
} element;

static element element_at(const qm_gguf_entry *entry, size_t index) {
    element value = {0};
    if (entry->type == QM_GGUF_STRING) {
        value.kind = STRING;
        qm_gguf_entry_string(entry, index, &value.string);
    } else if (entry->type == QM_GGUF_F32 || entry->type == QM_GGUF_F64) {
        value.kind = REAL;
        qm_gguf_entry_float(entry, index, &value.real);
    } else if (entry->type == QM_GGUF_U64) {
        value.kind = UNSIGNED;
        memcpy(&value.natural, (const char *)entry->values + index * sizeof(uint64_t),
               sizeof(uint64_t));
    } else {
        value.kind = entry->type == QM_GGUF_BOOL ? BOOLEAN : SIGNED;
        qm_gguf_entry_int(entry, index, &value.integer);
    }
    return value;
}

static void print_quoted(qm_string string) {
    size_t shown = qm_min(string.length, SHOWN_BYTES);
    while (shown < string.length && shown > SHOWN_BYTES - 3 &&
           qm_utf8_length(string.data[shown]) == 0) {
        shown--; /* not into the middle of a character */
    }
    putchar('"');
    cli_print_escaped(stdout, string.data, shown);
    putchar('"');
    if (shown < string.length) {
        printf("... (%zu bytes)", string.length);
    }
}

static void print_element(element value) {
    switch (value.kind) {
    case SIGNED:
        printf("%" PRId64, value.integer);
        break;
    case UNSIGNED:
        printf("%" PRIu64, value.natural);
        break;
    case REAL:
        printf("%.7g", value.real);
        break;
    case BOOLEAN:
        fputs(value.integer ? "true" : "false", stdout);
        break;
    case STRING:
        print_quoted(value.string);
        break;
    }
}

static void print_name(const char *name) {
    const size_t length = strlen(name);
    fputs("  ", stdout);
    cli_print_escaped(stdout, name, length);
    printf("%*s ", (int)(NAME_COLUMN - qm_min(length, NAME_COLUMN)), "");
}

static void print_entry(const qm_gguf_entry *entry) {
    label type;
    snprintf(type.text, sizeof type.text, entry->is_array ? "%s[%zu]" : "%s",
             value_type_names[entry->type], entry->count);
    print_name(entry->key);
    printf("%-14s ", type.text);
    for (size_t i = 0; i < qm_min(entry->count, SHOWN_ELEMENTS); i++) {
        fputs(i > 0 ? ", " : "", stdout);
        print_element(element_at(entry, i));
    }
    puts(entry->count > SHOWN_ELEMENTS ? ", ..." : "");
}

static void print_tensor(const qm_gguf_tensor *tensor) {
    print_name(tensor->name);
    printf("%-14s %12zu bytes  %" PRIu64, type_label(tensor->type).text, tensor->bytes,
           tensor->shape[0]);
    for (size_t i = 1; i < tensor->dims; i++) {
        printf(" x %" PRIu64, tensor->shape[i]);
    }
    putchar('\n');
}

static void print_totals(const char *name, totals sum) {
    printf("  %-10s %6zu tensors %14" PRIu64 " values %10.2f MiB %6.2f bits each\n", name,
           sum.tensors, sum.elements, (double)sum.bytes / (1 << 20),
           sum.elements > 0 ? 8 * (double)sum.bytes / (double)sum.elements : 0);
}

static void print_text(const qm_gguf *file) {
    printf("GGUF version %" PRIu32 "\n\nMetadata (%zu)\n", file->shards[0].version,
           qm_gguf_entry_count(file));
    for (size_t i = 0; i < qm_gguf_entry_count(file); i++) {
        print_entry(qm_gguf_entry_at(file, i));
    }
    printf("\nTensors (%zu)\n", qm_gguf_tensor_count(file));
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        print_tensor(qm_gguf_tensor_at(file, i));
    }
    puts("\nTotals");
    for (size_t i = 0; qm_format_named_at(i) != NULL; i++) {
        const totals sum = add_up(file, qm_format_named_at(i));
        if (sum.tensors > 0) {
            print_totals(qm_format_named_at(i)->name, sum);
        }
    }
    print_totals("all", add_up(file, NULL));
}

static qm_status print_json_element(const char *before, element value) {
    switch (value.kind) {
    case SIGNED:
        return cli_json_print_part(before, json_integer(value.integer));
    case UNSIGNED:
        printf("%s%" PRIu64, before, value.natural); /* Jansson's integers are signed */
        return QM_OK;
    case REAL:
        return cli_json_print_part(before, cli_json_real(value.real));
    case BOOLEAN:
        return cli_json_print_part(before, json_boolean(value.integer));
    default:
        return cli_json_print_part(before, cli_json_bytes(value.string.data, value.string.length));
    }
}

static qm_status print_json_entry(const char *before, const qm_gguf_entry *entry) {
    QM_TRY(cli_json_print_part(before, cli_json_text(entry->key)));
    if (!entry->is_array) {
        return print_json_element(": ", element_at(entry, 0));
    }
    fputs(": [", stdout);
    for (size_t i = 0; i < entry->count; i++) {
        QM_TRY(print_json_element(i > 0 ? ", " : "", element_at(entry, i)));
    }
    putchar(']');
    return QM_OK;
}

static json_t *tensor_json(const qm_gguf_tensor *tensor) {
    json_t *shape = json_array();
    for (size_t i = 0; i < tensor->dims; i++) {
        cli_json_append(&shape, cli_json_count(tensor->shape[i]));
    }
    json_t *json = json_object();
    cli_json_set(&json, "name", cli_json_text(tensor->name));
    cli_json_set(&json, "type", cli_json_text(type_label(tensor->type).text));
    cli_json_set(&json, "supported", json_boolean(qm_type_supported(tensor->type)));
    cli_json_set(&json, "readable", json_boolean(qm_type_readable(tensor->type)));
    cli_json_set(&json, "shape", shape);
    cli_json_set(&json, "bytes", cli_json_count(tensor->bytes));
    return json;
}

/* Prints one value at a time. As a JSON tree, the 80 million elements that a header may hold would
 * take gigabytes. */
static qm_status print_json(const qm_gguf *file) {
    const totals sum = add_up(file, NULL);
    QM_TRY(cli_json_print_part("{\n  \"version\": ", cli_json_count(file->shards[0].version)));
    QM_TRY(cli_json_print_part(",\n  \"parameters\": ", cli_json_count(sum.elements)));
    QM_TRY(cli_json_print_part(",\n  \"bytes\": ", cli_json_count(sum.bytes)));
    fputs(",\n  \"metadata\": {", stdout);
    for (size_t i = 0; i < qm_gguf_entry_count(file); i++) {
        QM_TRY(print_json_entry(i > 0 ? ",\n    " : "\n    ", qm_gguf_entry_at(file, i)));
    }
    fputs("\n  },\n  \"tensors\": [", stdout);
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        QM_TRY(cli_json_print_part(i > 0 ? ",\n    " : "\n    ",
                                   tensor_json(qm_gguf_tensor_at(file, i))));
    }
    puts("\n  ]\n}");
    return QM_OK;
}

static qm_status dump(const qm_gguf *file, const char *path, const char *name) {
    const qm_gguf_tensor *tensor = qm_gguf_find_tensor(file, name);
    if (tensor == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s has no tensor '%s'", path, name);
    }
    if (!qm_type_readable(tensor->type)) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "tensor '%s' has type %s, which qmill cannot decode",
                       name, type_label(tensor->type).text);
    }
    const qm_format *format = qm_format_of(tensor->type);
    const uint8_t *blocks = tensor->data;
    float values[32 * QM_MAX_BLOCK_SIZE];
    for (size_t left = tensor->bytes / format->block_bytes; left > 0 && !ferror(stdout);) {
        const size_t block_count = qm_min(left, QM_COUNT(values) / format->block_size);
        format->dequantize(blocks, block_count, values);
        fwrite(values, sizeof *values, block_count * format->block_size, stdout);
        blocks += block_count * format->block_bytes;
        left -= block_count;
    }
    return QM_OK;
}

static int run(const cli_command *command, int argc, char **argv) {
    const char *path = NULL;
    const char *output = NULL;
    const char *dumped = NULL;
    const cli_option options[] = {
        {.value = "FILE",
         .help = "a GGUF file, or the first shard of a split one",
         .required = true,
         .text = &path,
         .file = CLI_MODEL},
        {"-o, --output", "FORMAT", "text (the default) or json, which shortens nothing",
         .text = &output, .choices = "text|json"},
        {"--dump", "TENSOR", "write this tensor's values as raw little-endian f32",
         .text = &dumped},
        {0},
    };
    cli_parse(command, options, argc, argv);
    if (dumped != NULL && output != NULL) {
        return cli_misuse(command, "--dump and --output do not go together");
    }
    if (dumped != NULL && isatty(STDOUT_FILENO)) {
        return cli_misuse(command, "--dump writes binary data; redirect it to a file or a pipe");
    }

    qm_gguf *file = NULL;
    qm_status status = qm_gguf_open(path, &file);
    if (status != QM_OK) {
        return cli_exit_code(status);
    }
    if (dumped != NULL) {
        status = dump(file, path, dumped);
    } else if (output != NULL && strcmp(output, "json") == 0) {
        status = print_json(file);
    } else {
        print_text(file);
    }
    qm_gguf_close(file);
    return cli_exit_code(status);
}

const cli_command cli_inspect = {
    .name = "inspect",
    .summary = "List the metadata and tensors of a GGUF file",
    .usage = "FILE [-o json | --dump TENSOR]",
    .examples = "  qmill inspect model.gguf\n"
                "  qmill inspect model.gguf -o json | jq '.tensors[].type'\n"
                "  qmill inspect model.gguf --dump output_norm.weight > norm.f32\n",
    .run = run,
};
