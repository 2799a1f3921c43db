#include "backend/gpu/macros.h"

#include "base/common.h"

void qm_gpu_define(FILE *text, const char *name, size_t value) {
    fprintf(text, "#define %s %zu\n", name, value);
}

/* As an integer and a power of two, since printf's decimal point depends on the locale. */
static void print_float(FILE *text, float value) {
    const uint32_t bits = qm_float_bits(value);
    const uint32_t exponent = bits >> 23 & 255;
    const uint32_t significand = (bits & 0x7FFFFF) | (exponent != 0 ? 0x800000 : 0);
    fprintf(text, "%s0x%Xp%dF", bits >> 31 ? "-" : "", significand, (int)qm_max(exponent, 1) - 150);
}

void qm_gpu_define_floats(FILE *text, const char *name, const float *values, size_t count) {
    fprintf(text, "#define %s ", name);
    for (size_t i = 0; i < count; i++) {
        print_float(text, values[i]);
        fputs(i + 1 < count ? ", " : "\n", text);
    }
}
