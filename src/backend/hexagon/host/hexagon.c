#include "backend/hexagon/host/hexagon.h"

#include "base/environment.h"
#include "runtime/serial_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_SECONDS = 60, MOST_VTCM_BYTES = 256 << 20 };

static qm_status start(qm_hexagon *hexagon, qm_dsp_team *team) {
    qm_dsp_reply reply;
    QM_TRY(qm_hexagon_call(hexagon, (qm_dsp_request){QM_DSP_START, .team = *team}, NULL, &reply));
    if (strncmp(reply.version, QM_VERSION, sizeof reply.version) != 0 ||
        reply.entries != QM_DSP_ENTRIES) {
        return QM_FAIL(
            QM_ERR_DEVICE,
            "the DSP's skel is from another build (%.*s): install the one that came with "
            "this library, and check DSP_LIBRARY_PATH",
            (int)sizeof reply.version, reply.version);
    }
    *team = reply.team;
    return QM_OK;
}

static qm_status describe(qm_device *device, qm_dsp_team team, bool is_emulated) {
    qm_hexagon *hexagon = device->state;
    const unsigned architecture = hexagon->link.architecture;
    QM_TRY(qm_dsp_limits(team.workers, team.vtcm_bytes, &device->limits));
    snprintf(hexagon->description, sizeof hexagon->description, "Hexagon v%x with HVX, %s HMX%s",
             architecture, team.uses_hmx ? "and with" : "without",
             is_emulated ? ". Run under emulation only (QEMU)" : "");
    snprintf(hexagon->features, sizeof hexagon->features, "hvx v%x", architecture);
    device->info = (qm_device_info){
        .description = hexagon->description,
        .isa = "hvx",
        .features = is_emulated ? "hvx" : hexagon->features,
        .threads = team.workers,
        .queues = 1,
        .packing_bytes = QM_DSP_MEMORY_BYTES, /* weights must be copied anyway */
        .scratch_bytes = qm_limits_scratch(&device->limits),
        .least_scratch_bytes = qm_least_scratch(team.workers),
        .memory_bytes = QM_DSP_MEMORY_BYTES,
        .same_bits = !team.uses_hmx,
    };
    return QM_OK;
}

static qm_status read_hmx_switch(qm_dsp_team *team) {
    const char *value = qm_variable_or("QMILL_HMX", "0");
    team->uses_hmx = strcmp(value, "1") == 0;
    if (!team->uses_hmx && strcmp(value, "0") != 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "QMILL_HMX must be 0 or 1");
    }
    return QM_OK;
}

static qm_status open_hexagon(qm_device *device) {
    const qm_device_options *options = &device->options;
    if (options->queues > 1) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP has one queue");
    }
    const bool is_emulated = device->backend == &qm_emulated_hexagon_backend;
    qm_driver driver;
    QM_TRY((is_emulated ? qm_driver_of_emulator : qm_driver_of_device)(&driver));
    qm_dsp_team team = {options->threads,
                        (uint32_t)qm_min(options->scratch_bytes, MOST_VTCM_BYTES)};
    QM_TRY(read_hmx_switch(&team));

    qm_hexagon *hexagon = calloc(1, sizeof *hexagon);
    QM_TRY(hexagon ? QM_OK : qm_out_of_memory());
    device->state = hexagon;
    pthread_mutex_init(&hexagon->memory_lock, NULL);
    pthread_mutex_init(&hexagon->call_lock, NULL);
    hexagon->link.driver = driver;
    hexagon->link.timeout_seconds =
        options->timeout_seconds ? options->timeout_seconds : DEFAULT_TIMEOUT_SECONDS;
    QM_TRY(qm_link_open(&hexagon->link, options->arch, team.vtcm_bytes));
    QM_TRY(start(hexagon, &team));
    QM_TRY(describe(device, team, is_emulated));
    qm_dsp_table_fill(&hexagon->table, NULL, team.uses_hmx);
    for (size_t i = 0; i < QM_DSP_ENTRIES; i++) {
        QM_TRY(qm_table_add(&device->table, &hexagon->table.entries[i]));
    }
    return QM_OK;
}

static void close_hexagon(qm_device *device) {
    qm_hexagon *hexagon = device->state;
    if (hexagon == NULL) {
        return;
    }
    qm_shared_free(hexagon, &hexagon->parcel);
    qm_arenas_trim(hexagon);
    qm_link_close(&hexagon->link);
    pthread_mutex_destroy(&hexagon->memory_lock);
    pthread_mutex_destroy(&hexagon->call_lock);
    free(hexagon);
}

static const char *read_counter(qm_device *device, size_t index, uint64_t *value) {
    static const char *const names[QM_DSP_COUNTERS] = {
        [QM_DSP_PACKETS] = "packets",
        [QM_DSP_ROUND_TRIPS] = "round_trips",
        [QM_DSP_DMA_COPIES] = "dma_copies",
        [QM_DSP_DMA_COPIES_AHEAD] = "dma_copies_ahead",
        [QM_DSP_DMA_BYTES] = "dma_bytes",
        [QM_DSP_VTCM_TOUCHED] = "vtcm_bytes_touched",
        [QM_DSP_CACHE_BYTES] = "cache_bytes",
        [QM_DSP_WORKER_PACKETS] = "worker_0_packets",
        "worker_1_packets",
        "worker_2_packets",
        "worker_3_packets",
        "worker_4_packets",
        "worker_5_packets",
        "worker_6_packets",
        "worker_7_packets",
    };
    if (index >= QM_DSP_WORKER_PACKETS + device->info.threads) {
        return NULL;
    }
    *value = atomic_load(&((qm_hexagon *)device->state)->counters[index]);
    return names[index];
}

static qm_status create_list(qm_queue *queue, void **list) {
    qm_serial_list *made = aligned_alloc(_Alignof(qm_serial_list), sizeof *made);
    const qm_status status =
        made ? qm_serial_list_start(made, queue, qm_hexagon_run) : qm_out_of_memory();
    if (status != QM_OK) {
        free(made);
        return status;
    }
    *list = made;
    return QM_OK;
}

static void destroy_list(void *list) {
    qm_serial_list_stop(list);
    free(list);
}

#define COMMON_FIELDS                                                                              \
    .open = open_hexagon, .close = close_hexagon, .allocate = qm_hexagon_allocate,                 \
    .load_weights = qm_hexagon_load_weights, .release = qm_hexagon_release,                        \
    .write = qm_hexagon_write, .read = qm_hexagon_read, .load_module = qm_hexagon_load_module,     \
    .counter = read_counter, .list_create = create_list, .list_destroy = destroy_list,             \
    .list_append = qm_serial_list_append, .list_finished = qm_serial_list_finished,                \
    .list_wait = qm_serial_list_wait

const qm_backend qm_hexagon_backend = {.name = "hexagon", COMMON_FIELDS};
const qm_backend qm_emulated_hexagon_backend = {.name = "hexagon-sim", COMMON_FIELDS};
