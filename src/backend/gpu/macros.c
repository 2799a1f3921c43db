#include "backend/gpu/macros.h"

void qm_gpu_define(FILE *text, const char *name, size_t value) {
    fprintf(text, "#define %s %zu\n", name, value);
}

/* As an integer and a power of two, since printf's decimal point depends on the locale. */
static void print_float(FILE *text, float value) {
    const uint32_t bits = qm_float_bits(value);
    fprintf(text, "%s0x%Xp%dF", bits >> 31 ? "-" : "", (bits & 0x7FFFFF) | 0x800000,
            (int)(bits >> 23 & 255) - 150);
}

void qm_gpu_define_floats(FILE *text, const char *name, const float *values, size_t count) {
    fprintf(text, "#define %s ", name);
    for (size_t i = 0; i < count; i++) {
        print_float(text, values[i]);
        fputs(i + 1 < count ? ", " : "\n", text);
    }
}
