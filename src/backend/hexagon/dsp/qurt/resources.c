/* Power, memory, VTCM and the cache. */
#include "backend/hexagon/dsp/qurt/qurt.h"
#include "backend/hexagon/table.h"

/* Firmware takes one of the two votes, or both. Without one, the clock stays low. */
static qm_status vote_for_power(void) {
    enum { TURBO = 6 };
    static uint8_t client;
    hap_power_request clock = {HAP_POWER_CLOCK};
    clock.clock.set = true;
    clock.clock.mips_per_thread = 1000;
    clock.clock.mips = 4000;
    hap_power_request dcvs = {HAP_POWER_DCVS};
    dcvs.dcvs.set_latency = true;
    dcvs.dcvs.latency_microseconds = 100;
    dcvs.dcvs.set_corners = true;
    dcvs.dcvs.target_corner = TURBO;
    const int errors[] = {HAP_power_set(&client, &clock), HAP_power_set(&client, &dcvs)};
    if (errors[0] != 0 && errors[1] != 0) {
        return QM_FAIL(QM_ERR_DEVICE, "the DSP refuses both votes for power (errors 0x%x and 0x%x)",
                       errors[0], errors[1]);
    }
    return QM_OK;
}

qm_status qm_port_start(qm_dsp_team *whole) {
    QM_TRY(vote_for_power());
    unsigned vtcm_bytes = 0;
    unsigned unused[3][32] = {0}; /* the layouts of its pages, and how much is free */
    const int error = compute_resource_query_VTCM(0, &vtcm_bytes, unused[0], unused[1], unused[2]);
    *whole = (qm_dsp_team){(uint32_t)qurt_hvx_get_units() >> 8 & 0xFF, vtcm_bytes};
    if (error != 0 || whole->workers == 0) {
        return QM_FAIL(QM_ERR_DEVICE, "the DSP reports no HVX or no VTCM (error 0x%x)", error);
    }
    return QM_OK;
}

static bool has_new_mapping(void) {
    return HAP_mmap2 != NULL && HAP_munmap2 != NULL;
}

uint8_t *qm_port_map(int descriptor, size_t bytes) {
    uint8_t *address =
        (has_new_mapping() ? HAP_mmap2 : HAP_mmap)(NULL, bytes, HAP_READ_WRITE, 0, descriptor, 0);
    return (intptr_t)address == -1 ? NULL : address;
}

void qm_port_unmap(uint8_t *address, size_t bytes) {
    (has_new_mapping() ? HAP_munmap2 : HAP_munmap)(address, bytes);
}

/* The byte before the memory says how far it lies from what malloc() gave. */
void *qm_port_allocate(size_t bytes) {
    uint8_t *block = bytes <= INT32_MAX ? malloc(bytes + QM_HVX_BYTES) : NULL;
    if (block == NULL) {
        return NULL;
    }
    const size_t skipped = QM_HVX_BYTES - (uintptr_t)block % QM_HVX_BYTES;
    block[skipped - 1] = (uint8_t)skipped;
    return block + skipped;
}

void qm_port_free(void *memory) {
    if (memory != NULL) {
        free((uint8_t *)memory - ((uint8_t *)memory)[-1]);
    }
}

static unsigned vtcm_context;
static void *vtcm;
static size_t held_bytes;

static int on_rival(unsigned context, void *unused) {
    (void)context;
    (void)unused;
    qm_skel_ask_for_vtcm();
    return 0;
}

/* Only a rival of a higher priority is heard. Where ours cannot be lowered, VTCM is given back
 * after each request. */
static void make_way_for_rivals(void) {
    enum { STEP = 10 };
    const size_t lower =
        qm_min((size_t)qurt_thread_get_priority(qurt_thread_get_id()) + STEP, QURT_LEAST_PRIORITY);
    if (compute_resource_update_priority == NULL ||
        compute_resource_update_priority(vtcm_context, (uint16_t)lower) != 0) {
        qm_skel_ask_for_vtcm();
    }
}

uint8_t *qm_port_hold_vtcm(size_t bytes, bool with_hmx) {
    enum { PATIENCE_MICROSECONDS = 5000000 };
    if (vtcm_context != 0) {
        return vtcm;
    }
    compute_resource_attr wanted = {0};
    compute_resource_attr_init(&wanted);
    compute_resource_attr_set_vtcm_param_v2(&wanted, bytes, 0, bytes);
    compute_resource_attr_set_release_callback(&wanted, on_rival, NULL);
    if (with_hmx) {
        compute_resource_attr_set_hmx_param(&wanted, true);
    }
    vtcm_context = compute_resource_acquire(&wanted, PATIENCE_MICROSECONDS);
    held_bytes = bytes;
    unsigned given = 0;
    if (vtcm_context == 0 || compute_resource_attr_get_vtcm_ptr_v2(&wanted, &vtcm, &given) != 0 ||
        given < bytes) {
        qm_vtcm_release();
    } else {
        make_way_for_rivals();
    }
    return vtcm;
}

bool qm_vtcm_contains(const void *memory) {
    return (uintptr_t)memory - (uintptr_t)vtcm < held_bytes;
}

unsigned qm_vtcm_context(void) {
    return vtcm_context;
}

void qm_vtcm_release(void) {
    if (vtcm_context != 0) {
        compute_resource_release(vtcm_context);
    }
    vtcm_context = 0;
    vtcm = NULL;
}

void qm_port_clean_cache(void) {
    qurt_mem_cache_clean(0, 0, QURT_FLUSH_AND_INVALIDATE_ALL, QURT_DATA_CACHE);
}
