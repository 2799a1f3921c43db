#include "cli/args.h"

#include "cli/console.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPTIONS = 48, HELP_COLUMN = 30 };

typedef struct parser {
    const cli_command *command;
    const cli_option *options[MAX_OPTIONS];
    bool seen[MAX_OPTIONS];
    size_t count;
} parser;

int cli_misuse(const cli_command *command, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cli_files_spare_from_complaint();
    cli_error("%s (see 'qmill %s --help')", text, command->name);
    return CLI_EXIT_MISUSE;
}

static void collect(parser *p, const cli_option *table) {
    for (; table->help != NULL || table->more != NULL; table++) {
        if (table->more != NULL) {
            collect(p, table->more);
        } else {
            assert(p->count < MAX_OPTIONS);
            assert(table->file != CLI_NOT_A_FILE || table->value == NULL ||
                   strcmp(table->value, "FILE") != 0);
            p->options[p->count++] = table;
        }
    }
}

static void print_help(const parser *p) {
    const cli_command *command = p->command;
    printf("%s\n\nUsage: qmill %s %s\n\n", command->summary, command->name, command->usage);
    for (size_t i = 0; i < p->count; i++) {
        const cli_option *option = p->options[i];
        int width =
            printf("  %s%s%s", option->names ? option->names : "",
                   option->names && option->value ? " " : "", option->value ? option->value : "");
        if (width >= HELP_COLUMN - 1) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
    }
    printf("\nExamples:\n%s", command->examples);
}

/* Whether `word` is one of the words of `list`. */
static bool is_listed(const char *list, const char *separators, const char *word, size_t length) {
    while (*list != '\0') {
        const size_t span = strcspn(list, separators);
        if (span == length && memcmp(list, word, length) == 0) {
            return true;
        }
        list += span;
        list += strspn(list, separators);
    }
    return false;
}

static const char *display_name(const cli_option *option) {
    if (option->names == NULL) {
        return option->value;
    }
    const char *last = strrchr(option->names, ' ');
    return last ? last + 1 : option->names;
}

static bool parse_bytes(const char *text, size_t *bytes) {
    static const char suffixes[] = "KMG";
    char *end = NULL;
    errno = 0;
    const unsigned long long number = strtoull(text, &end, 10);
    const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
    const size_t unit = suffix ? (size_t)1024 << (10 * (suffix - suffixes)) : 1;
    return isdigit((unsigned char)text[0]) && errno == 0 && end[suffix != NULL] == '\0' &&
           number > 0 && !__builtin_mul_overflow(number, unit, bytes);
}

static bool parse_number(const cli_option *option, const char *text) {
    char *end = NULL;
    double number = 0;
    errno = 0;
    if (option->integer != NULL) {
        *option->integer = strtoll(text, &end, 10);
        number = (double)*option->integer;
    } else {
        number = *option->real = strtod(text, &end);
    }
    return end != text && *end == '\0' && errno == 0 && number >= option->least &&
           number <= option->most;
}

static void store(const parser *p, const cli_option *option, const char *text) {
    const char *name = display_name(option);
    if (option->text != NULL) {
        if (option->choices != NULL && !is_listed(option->choices, "|", text, strlen(text))) {
            exit(cli_misuse(p->command, "%s takes %s, not '%s'", name, option->choices, text));
        }
        *option->text = text;
    } else if (option->list != NULL) {
        if (option->list->count == CLI_MAX_REPEATS) {
            exit(cli_misuse(p->command, "%s is given over %d times", name, CLI_MAX_REPEATS));
        }
        option->list->items[option->list->count++] = text;
    } else if (option->bytes != NULL) {
        if (!parse_bytes(text, option->bytes)) {
            exit(
                cli_misuse(p->command, "%s takes a size such as 256K or 8M, not '%s'", name, text));
        }
    } else if (!parse_number(option, text)) {
        exit(cli_misuse(p->command, "%s takes a %s from %.10g to %.10g, not '%s'", name,
                        option->integer ? "whole number" : "number", option->least, option->most,
                        text));
    }
}

static void take_positional(parser *p, const char *argument) {
    for (size_t i = 0; i < p->count; i++) {
        if (p->options[i]->names == NULL && !p->seen[i]) {
            p->seen[i] = true;
            store(p, p->options[i], argument);
            return;
        }
    }
    exit(cli_misuse(p->command, "unexpected argument '%s'", argument));
}

/* Returns whether the option used up `next` as its value. */
static bool take_named(parser *p, const char *argument, const char *next) {
    const size_t length = strcspn(argument, "=");
    const char *attached = argument[length] == '=' ? argument + length + 1 : NULL;
    for (size_t i = 0; i < p->count; i++) {
        const cli_option *option = p->options[i];
        if (option->names == NULL || !is_listed(option->names, ", ", argument, length)) {
            continue;
        }
        p->seen[i] = true;
        if (option->flag != NULL) {
            if (attached != NULL) {
                exit(cli_misuse(p->command, "%s takes no value", display_name(option)));
            }
            *option->flag = true;
            return false;
        }
        if (attached == NULL && next == NULL) {
            exit(cli_misuse(p->command, "%s needs a value", argument));
        }
        store(p, option, attached ? attached : next);
        return attached == NULL;
    }
    exit(cli_misuse(p->command, "unknown option '%s'", argument));
}

static void open_files(const parser *p) {
    for (size_t i = 0; i < p->count; i++) {
        const cli_option *option = p->options[i];
        if (option->file != CLI_NOT_A_FILE && p->seen[i]) {
            cli_files_add(option->file, display_name(option), *option->text);
        }
    }
    const qm_status status = cli_files_open();
    if (status != QM_OK) {
        exit(cli_files_close(cli_exit_code(status)));
    }
}

void cli_parse(const cli_command *command, const cli_option *options, int argc, char **argv) {
    parser p = {.command = command};
    collect(&p, options);
    cli_files_note_words(argc, argv);
    bool named_allowed = true;
    for (int i = 1; i < argc; i++) {
        const char *argument = argv[i];
        if (!named_allowed || argument[0] != '-' || argument[1] == '\0') {
            take_positional(&p, argument);
        } else if (strcmp(argument, "--") == 0) {
            named_allowed = false;
        } else if (strcmp(argument, "-h") == 0 || strcmp(argument, "--help") == 0) {
            print_help(&p);
            exit(cli_exit_code(cli_flush_results()));
        } else if (take_named(&p, argument, i + 1 < argc ? argv[i + 1] : NULL)) {
            i++;
        }
    }
    for (size_t i = 0; i < p.count; i++) {
        if (p.options[i]->required && !p.seen[i]) {
            exit(cli_misuse(command, "%s is required", display_name(p.options[i])));
        }
    }
    open_files(&p);
}

bool cli_parse_numbers(const char *text, int32_t **numbers, size_t *count) {
    *count = 0;
    *numbers = calloc(strlen(text) / 2 + 1, sizeof **numbers);
    while (*numbers != NULL) {
        char *end = NULL;
        const long long number = strtoll(text, &end, 10);
        if (end == text || number < 0 || number > INT32_MAX) {
            break;
        }
        (*numbers)[(*count)++] = (int32_t)number;
        end += strspn(end, " \t\r\n");
        if (*end == '\0') {
            return true;
        }
        if (*end != ',') {
            break;
        }
        text = end + 1;
    }
    free(*numbers);
    *numbers = NULL;
    return false;
}
