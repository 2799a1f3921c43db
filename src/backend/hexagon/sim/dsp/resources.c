/* Power, HVX's units and VTCM. */
#include "backend/hexagon/sim/dsp/shell.h"

enum { HVX_UNITS = 4, CONTEXT = 7 };

typedef struct claim {
    unsigned bytes;
    bool with_hmx;
    int (*on_rival)(unsigned context, void *user);
    void *user;
} claim;

static bool has_power;
static bool hmx_has_power;
static claim held;
static uint8_t *vtcm; /* NULL unless it is held */
static size_t vtcm_bytes;

int HAP_power_set(void *client, hap_power_request *request) {
    has_power |= request->type == HAP_POWER_CLOCK && request->clock.set && request->clock.mips > 0;
    hmx_has_power |= request->type == HAP_POWER_HMX && request->hmx_on;
    const bool is_known = request->type == HAP_POWER_CLOCK || request->type == HAP_POWER_DCVS ||
                          request->type == HAP_POWER_HMX;
    return client != NULL && is_known ? 0 : -1;
}

int qurt_hvx_get_units(void) {
    return HVX_UNITS << 8;
}

int compute_resource_query_VTCM(unsigned kind, unsigned *bytes, void *pages, void *free_bytes,
                                void *free_pages) {
    *bytes = qm_shell_machine.vtcm_bytes;
    return kind == 0 && pages != NULL && free_bytes != NULL && free_pages != NULL ? 0 : -1;
}

int compute_resource_attr_init(compute_resource_attr *attributes) {
    *(claim *)attributes = (claim){0};
    return 0;
}

int compute_resource_attr_set_vtcm_param_v2(compute_resource_attr *attributes, unsigned bytes,
                                            unsigned least_page, unsigned least_bytes) {
    (void)least_page;
    ((claim *)attributes)->bytes = bytes;
    return least_bytes <= bytes ? 0 : -1;
}

int compute_resource_attr_set_release_callback(compute_resource_attr *attributes,
                                               int (*asked)(unsigned context, void *), void *user) {
    ((claim *)attributes)->on_rival = asked;
    ((claim *)attributes)->user = user;
    return 0;
}

int compute_resource_attr_set_hmx_param(compute_resource_attr *attributes, unsigned wanted) {
    ((claim *)attributes)->with_hmx = wanted != 0;
    return 0;
}

bool qm_shell_has_hmx(unsigned context) {
    return context == CONTEXT && vtcm != NULL && held.with_hmx && hmx_has_power;
}

/* VTCM that was released comes back without its contents. */
unsigned compute_resource_acquire(compute_resource_attr *attributes, unsigned microseconds) {
    (void)microseconds;
    const claim *wanted = (const claim *)attributes;
    if (!has_power) {
        qm_shell_fault("the skel computes without a vote for the clock");
    }
    if (vtcm != NULL || wanted->bytes > qm_shell_machine.vtcm_bytes) {
        return 0;
    }
    held = *wanted;
    vtcm_bytes = wanted->bytes;
    vtcm = qm_shell_pages(vtcm_bytes, LINUX_READ_WRITE);
    return vtcm ? CONTEXT : 0;
}

/* The rival has the priority of the skel's thread, so it is heard only once the claim's is lower.
 */
int compute_resource_update_priority(unsigned context, uint16_t priority) {
    if (qm_shell_machine.has_rival && held.on_rival != NULL &&
        priority > qurt_thread_get_priority(qurt_thread_get_id())) {
        held.on_rival(context, held.user);
    }
    return context == CONTEXT ? 0 : -1;
}

int compute_resource_attr_get_vtcm_ptr_v2(compute_resource_attr *attributes, void **memory,
                                          unsigned *bytes) {
    (void)attributes;
    *memory = vtcm;
    *bytes = vtcm_bytes;
    return vtcm ? 0 : -1;
}

int compute_resource_release(unsigned context) {
    if (context != CONTEXT || vtcm == NULL) {
        qm_shell_fault("the skel releases VTCM that it does not hold");
    }
    qm_shell_free_pages(vtcm, vtcm_bytes);
    vtcm = NULL;
    return 0;
}

bool qm_shell_in_vtcm(const void *memory, uint64_t bytes) {
    return vtcm != NULL && (uintptr_t)memory - (uintptr_t)vtcm + bytes <= vtcm_bytes;
}

/* A page of VTCM is resident once it has been used. The host's pages are 4 KiB or larger. */
uint64_t qm_shell_vtcm_touched(void) {
    enum { HOST_PAGE = 4096, BATCH = 512 };
    uint64_t pages = 0;
    for (size_t at = 0; vtcm != NULL && at < vtcm_bytes; at += BATCH * HOST_PAGE) {
        uint64_t resident[BATCH / 8] = {0};
        LINUX(LINUX_MINCORE, (uintptr_t)vtcm + at, qm_min(BATCH * HOST_PAGE, vtcm_bytes - at),
              (uintptr_t)resident);
        for (size_t i = 0; i < QM_COUNT(resident); i++) {
            pages += __builtin_popcountll(resident[i] & 0x0101010101010101U);
        }
    }
    return pages * HOST_PAGE;
}
