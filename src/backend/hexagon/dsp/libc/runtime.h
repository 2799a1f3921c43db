/* What compiled C expects of its C library and of the compiler's runtime. The skel has its own,
 * since the firmware's pass variadic arguments in another way, and may lack the helpers. */
#ifndef QM_BACKEND_HEXAGON_DSP_LIBC_RUNTIME_H
#define QM_BACKEND_HEXAGON_DSP_LIBC_RUNTIME_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */

/* string.c */
void *memcpy(void *restrict to, const void *restrict from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
void *__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void *to, const void *from,
                                                            size_t bytes);

/* print.c: the conversions s, c, d, i, u and x, with the lengths l, ll and z, and `.*` for s. */
int vsnprintf(char *text, size_t size, const char *format, va_list arguments);
int snprintf(char *text, size_t size, const char *format, ...);

/* arithmetic.c */
uint32_t __hexagon_udivsi3(uint32_t a, uint32_t b);
uint32_t __hexagon_umodsi3(uint32_t a, uint32_t b);
int32_t __hexagon_divsi3(int32_t a, int32_t b);
int32_t __hexagon_modsi3(int32_t a, int32_t b);
uint64_t __hexagon_udivdi3(uint64_t a, uint64_t b);
uint64_t __hexagon_umoddi3(uint64_t a, uint64_t b);
int64_t __hexagon_divdi3(int64_t a, int64_t b);
int64_t __hexagon_moddi3(int64_t a, int64_t b);
float __hexagon_divsf3(float a, float b);
float __hexagon_sqrtf(float x);

/* NOLINTEND(bugprone-reserved-identifier) */

#endif
