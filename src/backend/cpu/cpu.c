#include "backend/cpu/cpu.h"

#include "runtime/serial_list.h"

#include <stdio.h>
#include <stdlib.h>

/* A small scratchpad gets a team that it has room for. */
static uint32_t default_threads(const qm_device_options *options, uint32_t best, uint32_t queues) {
    uint32_t team = (uint32_t)qm_clamp(best / queues, 1, QM_MAX_WORKERS / queues);
    while (options->scratch_bytes != 0 && team > 1 &&
           qm_least_scratch(team) > options->scratch_bytes) {
        team--;
    }
    return team * queues;
}

static qm_status set_limits(qm_device *device, const qm_topology *topology,
                            const qm_tuning *tuning) {
    const qm_device_options *options = &device->options;
    const uint32_t queues = options->queues ? options->queues : 1;
    const uint32_t threads =
        options->threads ? options->threads : default_threads(options, tuning->threads, queues);
    if (threads > QM_MAX_WORKERS || queues > threads) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "a CPU device takes up to %d threads, and at least one for each queue",
                       QM_MAX_WORKERS);
    }
    qm_limits *limits = &device->limits;
    limits->threads = threads / queues;
    limits->l1_bytes = tuning->l1_bytes;
    limits->l2_bytes = options->l2_bytes ? qm_min(options->l2_bytes, 1 << 30) : tuning->l2_bytes;
    limits->gemv_tile_bytes = tuning->gemv_tile_bytes;

    if (options->scratch_bytes != 0) {
        QM_TRY(qm_check_scratch(options->scratch_bytes, limits->threads));
    }
    qm_limits_set_scratch(limits, options->scratch_bytes);

    device->info.threads = limits->threads * queues;
    device->info.queues = queues;
    device->info.same_bits = true;
    /* The rest is for KV caches, activations and other programs. */
    device->info.packing_bytes = options->no_repack ? 0 : topology->available_bytes / 5 * 4;
    const qm_tuning untuned = qm_tuning_default(topology);
    device->info.l1_bytes = untuned.l1_bytes;
    device->info.l2_bytes = options->l2_bytes ? limits->l2_bytes : untuned.l2_bytes;
    device->info.scratch_bytes = qm_limits_scratch(limits);
    device->info.least_scratch_bytes = qm_least_scratch(limits->threads);
    return QM_OK;
}

qm_tuning qm_tuning_default(const qm_topology *topology) {
    return (qm_tuning){
        .threads = topology->default_team,
        .l1_bytes = topology->l1_bytes ? (uint32_t)qm_min(topology->l1_bytes, 1 << 30) : 32 << 10,
        .l2_bytes = topology->l2_bytes ? (uint32_t)qm_min(topology->l2_bytes, 1 << 30) : 512 << 10,
        .gemv_tile_bytes = 256 << 10,
    };
}

static void read_tuning(qm_device *device, qm_tuning *tuning) {
    const qm_cpu *cpu = device->state;
    char machine[QM_TUNING_MACHINE_BYTES];
    snprintf(machine, sizeof machine, "%s, %s, %u of %u threads", cpu->description,
             device->info.isa, cpu->topology.default_team, cpu->topology.cpus);
    qm_tuning_find(machine, NULL, &device->tuning_file);
    qm_tuning_load(device, tuning);
}

static qm_status open_cpu(qm_device *device) {
    qm_cpu *cpu = calloc(1, sizeof *cpu);
    if (cpu == NULL) {
        return qm_out_of_memory();
    }
    device->state = cpu;
    pthread_mutex_init(&cpu->slab_lock, NULL);
    qm_cpu_name(cpu->description);
    device->info.description = cpu->description;

    qm_cpu_set allowed;
    QM_TRY(qm_allowed_cpus(device->options.cpu_mask, &allowed));
    cpu->masked = device->options.cpu_mask != NULL;
    cpu->topology = qm_system_topology("", &allowed);
    QM_TRY(qm_cpu_make_table(device));

    qm_tuning tuning = qm_tuning_default(&cpu->topology);
    read_tuning(device, &tuning);
    return set_limits(device, &cpu->topology, &tuning);
}

static void close_cpu(qm_device *device) {
    qm_cpu *cpu = device->state;
    if (cpu != NULL) {
        pthread_mutex_destroy(&cpu->slab_lock);
        free(cpu);
    }
}

qm_status qm_cpu_check(const qm_device *device) {
    QM_TRY(qm_device_check(device));
    if (device->backend != &qm_cpu_backend) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "this needs a CPU device, not %s", device->info.name);
    }
    return QM_OK;
}

const qm_backend qm_cpu_backend = {
    .name = "cpu",
    .uses_host_memory = true,
    .runs_host_functions = true,
    .open = open_cpu,
    .close = close_cpu,
    .allocate = qm_cpu_allocate,
    .wrap = qm_cpu_wrap,
    .load_weights = qm_cpu_load_weights,
    .release = qm_cpu_release,
    .write = qm_cpu_write,
    .read = qm_cpu_read,
    .load_module = qm_cpu_load_module,
    .unload_module = qm_cpu_unload_module,
    .list_create = qm_cpu_list_create,
    .list_destroy = qm_cpu_list_destroy,
    .list_append = qm_serial_list_append,
    .list_finished = qm_serial_list_finished,
    .list_wait = qm_serial_list_wait,
};
