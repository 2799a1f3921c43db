/* Command lines, parsed from tables that also give the help text. */
#ifndef QM_CLI_ARGS_H
#define QM_CLI_ARGS_H

#include "cli/files.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct cli_command {
    const char *name;
    const char *summary;
    const char *usage;    /* what follows "qmill NAME" */
    const char *examples; /* whole lines, indented by two spaces; notes may follow */
    int (*run)(const struct cli_command *command, int argc, char **argv); /* argv[0] is NAME */
} cli_command;

enum { CLI_MAX_REPEATS = 64 };

typedef struct cli_list {
    const char *items[CLI_MAX_REPEATS];
    size_t count;
} cli_list;

/* One option. Set exactly one of the destinations, which holds the default beforehand. A table ends
 * with a zeroed entry. */
typedef struct cli_option {
    const char *names; /* "-m, --model"; NULL for a positional argument, taken in table order */
    const char *value; /* the value's name in the help; NULL for a flag */
    const char *help;
    bool required;
    cli_file_role file; /* for text that is a path; every option that takes a FILE has one */

    bool *flag;
    const char **text;
    cli_list *list; /* an option that may be repeated */
    size_t *bytes;  /* takes a K, M or G suffix */
    int64_t *integer;
    double *real;
    double least; /* the range of an integer or a real */
    double most;
    const char *choices; /* optional, for text: "text|json" */

    const struct cli_option *more; /* instead of all the above: another table, spliced in */
} cli_option;

/* Fills in the destinations, and calls cli_files_open() for those that are files. For --help, a
 * misuse or a refused file it prints what it should and exits, so call it before acquiring
 * anything. */
void cli_parse(const cli_command *command, const cli_option *options, int argc, char **argv);

/* Prints a complaint about the command line and returns CLI_EXIT_MISUSE. */
int cli_misuse(const cli_command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Parses "1,2,3" into a new array of numbers from 0 to INT32_MAX. False if it is no such list. */
bool cli_parse_numbers(const char *text, int32_t **numbers, size_t *count);

#endif
