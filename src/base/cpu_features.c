#include "base/cpu_features.h"

#include "base/system.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>

typedef struct cpuid_leaf {
    uint32_t eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf cpuid(uint32_t leaf, uint32_t subleaf) {
    cpuid_leaf result = {0};
    __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
    return result;
}

static bool has_all(uint32_t bits, uint32_t wanted) {
    return (bits & wanted) == wanted;
}

/* The register files that the operating system saves. */
static uint32_t saved_state(void) {
    uint32_t low;
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
}

uint32_t qm_cpu_features(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xE6, TMM_STATE = 0x60000 };
    enum { AVX_VNNI_BIT = 1 << 4, AMX_TILE_BIT = 1 << 24, AMX_INT8_BIT = 1 << 25 };
    const cpuid_leaf extended = cpuid(7, 0);
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
        !has_all(saved_state(), YMM_STATE) || !has_all(extended.ebx, bit_AVX2)) {
        return 0;
    }
    uint32_t features = QM_CPU_AVX2;
    if (extended.eax >= 1 && has_all(cpuid(7, 1).eax, AVX_VNNI_BIT)) {
        features |= QM_CPU_AVX_VNNI;
    }
    if (has_all(saved_state(), ZMM_STATE) &&
        has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
        features |= QM_CPU_AVX512;
        features |= has_all(extended.ecx, bit_AVX512VNNI) ? QM_CPU_AVX512_VNNI : 0;
    }
    if ((features & QM_CPU_AVX512_VNNI) && has_all(saved_state(), TMM_STATE) &&
        has_all(extended.edx, AMX_TILE_BIT | AMX_INT8_BIT) && qm_system_allow_amx()) {
        features |= QM_CPU_AMX;
    }
    return features;
}

void qm_cpu_name(char name[QM_CPU_NAME_BYTES]) {
    /* The fourth leaf stays zero, to end the text. */
    const cpuid_leaf brand[4] = {cpuid(0x80000002, 0), cpuid(0x80000003, 0), cpuid(0x80000004, 0)};
    const char *text = (const char *)brand;
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ') {
        length--;
    }
    snprintf(name, QM_CPU_NAME_BYTES, "%.*s", (int)length, text);
}

#else

uint32_t qm_cpu_features(void) {
    return qm_system_arm_features();
}

void qm_cpu_name(char name[QM_CPU_NAME_BYTES]) {
    snprintf(name, QM_CPU_NAME_BYTES, "CPU");
}

#endif
