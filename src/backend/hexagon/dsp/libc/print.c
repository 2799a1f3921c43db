/* As much of printf as error messages need. */
#include "backend/hexagon/dsp/libc/runtime.h"

#include <stdbool.h>

typedef struct output {
    char *text;
    size_t size;
    size_t length; /* that the whole would have */
} output;

static void put(output *out, char c) {
    if (out->length + 1 < out->size) {
        out->text[out->length] = c;
    }
    out->length++;
}

static void put_number(output *out, uint64_t number, uint32_t base) {
    char digits[20];
    size_t count = 0;
    do {
        digits[count++] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number != 0);
    while (count > 0) {
        put(out, digits[--count]);
    }
}

/* Converts one argument. `format` is just past the percent sign. Returns where the conversion's
 * letter is, or NULL if it is unknown. */
static const char *convert(output *out, const char *format, va_list *arguments) {
    size_t most = SIZE_MAX;
    if (format[0] == '.' && format[1] == '*') {
        most = (size_t)va_arg(*arguments, int);
        format += 2;
    }
    const bool wide = format[0] == 'l' && format[1] == 'l';
    while (*format == 'l' || *format == 'z') {
        format++;
    }
    if (*format == 's') {
        for (const char *c = va_arg(*arguments, const char *); most > 0 && *c != '\0'; most--) {
            put(out, *c++);
        }
    } else if (*format == 'd' || *format == 'i') {
        const int64_t number = wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int32_t);
        if (number < 0) {
            put(out, '-');
        }
        put_number(out, number < 0 ? -(uint64_t)number : (uint64_t)number, 10);
    } else if (*format == 'u' || *format == 'x') {
        put_number(out, wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, uint32_t),
                   *format == 'u' ? 10 : 16);
    } else if (*format == 'c' || *format == '%') {
        put(out, *format == '%' ? '%' : (char)va_arg(*arguments, int));
    } else {
        return NULL;
    }
    return format;
}

/* After an unknown conversion the arguments are out of step, so the rest of the format is copied
 * unconverted. */
int vsnprintf(char *text, size_t size, const char *format, va_list arguments) {
    output out = {text, size};
    va_list remaining;
    va_copy(remaining, arguments);
    for (bool in_step = true; *format != '\0'; format++) {
        const char *letter =
            in_step && *format == '%' ? convert(&out, format + 1, &remaining) : NULL;
        if (letter != NULL) {
            format = letter;
        } else {
            in_step &= *format != '%';
            put(&out, *format);
        }
    }
    va_end(remaining);
    if (size > 0) {
        text[out.length < size ? out.length : size - 1] = '\0';
    }
    return (int)out.length;
}

int snprintf(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return length;
}
