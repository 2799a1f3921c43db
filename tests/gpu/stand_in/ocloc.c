/* libocloc. Its "SPIR-V" is the source behind a mark. */
#include "gpu/stand_in/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Its one output. */
typedef struct result {
    uint8_t *data;
    uint64_t bytes;
    char *name;
} result;

int oclocInvoke(unsigned argument_count, const char **arguments, uint32_t source_count,
                const uint8_t **sources, const uint64_t *source_bytes, const char **source_names,
                uint32_t header_count, const uint8_t **headers, const uint64_t *header_bytes,
                const char **header_names, uint32_t *output_count, uint8_t ***outputs,
                uint64_t **output_bytes, char ***output_names);
int oclocFreeOutput(uint32_t *output_count, uint8_t ***outputs, uint64_t **bytes, char ***names);

static bool has_option(unsigned argument_count, const char **arguments, const char *name,
                       const char *value) {
    for (unsigned i = 0; i + 1 < argument_count; i++) {
        if (strcmp(arguments[i], name) == 0) {
            return strcmp(arguments[i + 1], value) == 0;
        }
    }
    return false;
}

int oclocInvoke(unsigned argument_count, const char **arguments, uint32_t source_count,
                const uint8_t **sources, const uint64_t *source_bytes, const char **source_names,
                uint32_t header_count, const uint8_t **headers, const uint64_t *header_bytes,
                const char **header_names, uint32_t *output_count, uint8_t ***outputs,
                uint64_t **output_bytes, char ***output_names) {
    const char *source = (const char *)sources[0];
    require(source_count == 1 && source_bytes[0] == strlen(source) + 1,
            "a source's size counts its last zero");
    require(header_count == 0 && !headers && !header_bytes && !header_names,
            "there are no headers");
    require(has_option(argument_count, arguments, "-file", source_names[0]) &&
                has_option(argument_count, arguments, "-device", "0x56a0"),
            "the command line names the source and the device");
    const bool built = compile_source(source, "__kernel");
    char *text = NULL;
    result *made = malloc(sizeof *made);
    if (made == NULL ||
        asprintf(&text, "%s%s", built ? SPIRV_MARK : "", built ? source : COMPLAINT) < 0) {
        abort();
    }
    *made = (result){(uint8_t *)text, strlen(text) + 1, built ? "kernel_dg2.spv" : "stdout.log"};
    *output_count = 1;
    *outputs = &made->data;
    *output_bytes = &made->bytes;
    *output_names = &made->name;
    return built ? 0 : -1;
}

int oclocFreeOutput(uint32_t *output_count, uint8_t ***outputs, uint64_t **bytes, char ***names) {
    free(**outputs);
    free(*outputs); /* which is where the result starts */
    *output_count = 0;
    *bytes = NULL;
    *names = NULL;
    return 0;
}
