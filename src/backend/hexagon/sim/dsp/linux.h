/* The few Linux system calls that the stand-in needs under qemu-hexagon. */
#ifndef QM_BACKEND_HEXAGON_SIM_DSP_LINUX_H
#define QM_BACKEND_HEXAGON_SIM_DSP_LINUX_H

#include <stddef.h>
#include <stdint.h>

enum {
    LINUX_CLOSE = 57,
    LINUX_WRITE = 64,
    LINUX_EXIT = 93,
    LINUX_EXIT_GROUP = 94,
    LINUX_FUTEX = 98,
    LINUX_RECVMSG = 212,
    LINUX_MUNMAP = 215,
    LINUX_CLONE = 220,
    LINUX_MMAP2 = 222,
    LINUX_MINCORE = 232,
    LINUX_PRLIMIT64 = 261,
    LINUX_CLOCK_GETTIME64 = 403,
};

enum { LINUX_EINTR = 4 };
enum { LINUX_NO_ACCESS = 0, LINUX_READ_WRITE = 3, LINUX_READ_WRITE_RUN = 7 };

typedef struct linux_arguments {
    uintptr_t at[6];
} linux_arguments;

/* A result from -4095 to -1 is an error. */
static inline intptr_t linux_call(int number, linux_arguments arguments) {
    register uintptr_t r0 __asm__("r0") = arguments.at[0];
    register uintptr_t r1 __asm__("r1") = arguments.at[1];
    register uintptr_t r2 __asm__("r2") = arguments.at[2];
    register uintptr_t r3 __asm__("r3") = arguments.at[3];
    register uintptr_t r4 __asm__("r4") = arguments.at[4];
    register uintptr_t r5 __asm__("r5") = arguments.at[5];
    register int r6 __asm__("r6") = number;
    __asm__ volatile("trap0(#1)"
                     : "+r"(r0)
                     : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6)
                     : "memory");
    return (intptr_t)r0;
}

#define LINUX(number, ...) linux_call(number, (linux_arguments){{__VA_ARGS__}})

static inline _Noreturn void linux_exit(int code) {
    for (;;) {
        LINUX(LINUX_EXIT_GROUP, code);
    }
}

#endif
