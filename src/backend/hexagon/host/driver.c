/* FastRPC on a device. */
#include "backend/hexagon/host/driver.h"

#include "backend/hexagon/host/skels.h"
#include "base/library.h"

/* Not every Snapdragon keeps the DSP coherent with the CPU. Linux lets a process clean and
 * invalidate its own lines, and no Arm core has lines of under 32 bytes. */
static void clean_lines(const void *memory, size_t bytes) {
#if defined(__aarch64__)
    enum { LINE = 32 };
    const uintptr_t end = (uintptr_t)memory + bytes;
    for (uintptr_t line = qm_round_down((uintptr_t)memory, LINE); line < end; line += LINE) {
        __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
    }
    __asm__ volatile("dsb sy" : : : "memory");
#else
    (void)memory;
    (void)bytes;
#endif
}

qm_status qm_driver_of_device(qm_driver *driver) {
    static const char *const files[] = {"libcdsprpc.so", "libcdsprpc.so.1", NULL};
    static const char *const symbols[] = {"remote_session_control",
                                          "remote_handle_control",
                                          "remote_handle64_open",
                                          "remote_handle64_invoke",
                                          "remote_handle64_close",
                                          "rpcmem_alloc2",
                                          "rpcmem_free",
                                          "rpcmem_to_fd",
                                          "fastrpc_mmap",
                                          "fastrpc_munmap",
                                          NULL};
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    *driver = (qm_driver){.flush = clean_lines,
                          .invalidate = clean_lines,
                          .offer_skel = qm_offer_installed_skel,
                          .first_session_is_taken = &taken};
    if (qm_library_bind(files, symbols, driver) != QM_OK) {
        return QM_FAIL(QM_ERR_DEVICE,
                       "%s: on a Snapdragon, install FastRPC, or on Android put /vendor/lib64 in "
                       "LD_LIBRARY_PATH",
                       qm_last_error());
    }
    return QM_OK;
}
