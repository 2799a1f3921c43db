#include "cli/label.h"

#include <stdlib.h>
#include <string.h>

cli_label cli_split_label(const char *text) {
    static const char prefix[] = "blk.";
    if (strncmp(text, prefix, strlen(prefix)) == 0) {
        const char *layer = text + strlen(prefix);
        const size_t digits = strspn(layer, "0123456789");
        if (digits > 0 && layer[digits] == '.') {
            return (cli_label){layer + digits + 1, strtol(layer, NULL, 10)};
        }
    }
    return (cli_label){text, CLI_NO_LAYER};
}
