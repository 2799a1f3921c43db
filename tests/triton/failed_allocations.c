/* Compiles TTIR over and over, and fails its first allocation, then its second, and so on. It is
 * linked to the static library with --wrap for each function below. */
#include <qmill/compiler.h>

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_calloc(size_t count, size_t size);
void __real_free(void *memory);
locale_t __real_newlocale(int mask, const char *name, locale_t base);
void __real_freelocale(locale_t locale);

static long until_failure = -1;
static long live;

static bool fails(void) {
    const bool failing = until_failure-- == 0;
    live += !failing;
    return failing;
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_malloc(size_t size) {
    return __wrap_calloc(1, size);
}

char *__wrap_strdup(const char *text) {
    char *copy = __wrap_malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}

void __wrap_free(void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}

locale_t __wrap_newlocale(int mask, const char *name, locale_t base) {
    return fails() ? NULL : __real_newlocale(mask, name, base);
}

void __wrap_freelocale(locale_t locale) {
    live--;
    __real_freelocale(locale);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Prints the outcome of each attempt, and how many allocations outlived it. */
int main(int argc, char **argv) {
    qm_device *device = NULL;
    if (argc != 2 || qm_device_open("cpu", NULL, &device) != QM_OK) {
        return 1;
    }
    for (long spared = 0; until_failure < 0; spared++) {
        qm_function *function = NULL;
        const long before = live;
        until_failure = spared;
        const qm_status status =
            qm_function_compile(device, argv[1], strlen(argv[1]), NULL, &function);
        qm_function_release(function);
        const char *failure = status == QM_ERR_MEMORY ? "memory" : qm_last_error();
        printf("%s, %ld left\n", status == QM_OK ? "ok" : failure, live - before);
    }
    qm_device_close(device);
    return 0;
}
