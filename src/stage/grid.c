/* Either each worker claims whole instances, or, when they are too few to go round, the team runs
 * one after another together. Both use the same workers, so neither can crowd the other. */
#include "stage/grid.h"

#include "base/platform.h"
#include "team/team.h"

/* Enough claims to even out slow workers, and few enough that each is a long run of memory. The
 * DSP's watcher sees progress only between claims, so their length is capped. */
enum { CLAIMS_PER_WORKER = 16, LONGEST_CLAIM = 4096 };

/* A usual last level of cache. */
enum { CACHED_BYTES = 32 << 20 };

atomic_bool qm_grid_interrupted;

static bool is_stopped(const qm_instance *k) {
    return qm_team_check(k->worker->team) != QM_OK;
}

static bool is_stopped_or_interrupted(const qm_instance *k) {
    if (atomic_load_explicit(&qm_grid_interrupted, memory_order_relaxed)) {
        qm_team_fail(k->worker->team, qm_fail(QM_ERR_CANCELLED, "it was interrupted"));
    }
    return is_stopped(k);
}

static bool meet(const qm_instance *k) {
    return qm_worker_barrier(k->worker) == QM_OK;
}

static void fail(const qm_instance *k, const char *place, const char *message) {
    qm_team_fail(k->worker->team,
                 qm_fail(QM_ERR_ARGUMENT, "%s: assertion failed in program (%u, %u, %u): %s", place,
                         k->id[0], k->id[1], k->id[2], message));
}

/* The copy engine writes only to scratch, and the tile may not be there. */
static uint32_t copy(const qm_instance *k, void *to, const void *from, size_t bytes) {
    const qm_arena *own = &k->arenas[QM_OWN_TILES];
    if ((uintptr_t)to - own->scratch >= own->scratch_bytes) {
        __builtin_memcpy(to, from, bytes);
        bytes = 0;
    }
    return qm_worker_copy_start(k->worker, &(qm_copy_2d){to, bytes, from, bytes, bytes, 1});
}

static void print(const qm_instance *k, uint32_t which, int32_t index, qm_print_style style,
                  uint64_t value) {
    const uint64_t line = atomic_fetch_add(&k->journal->line_count, 1);
    if (line < QM_JOURNAL_LINES) {
        k->journal->lines[line] =
            (qm_printed){value, {k->id[0], k->id[1], k->id[2]}, which, index, style};
    }
}

static void count_time(const qm_instance *k, uint32_t loop, uint64_t start) {
    qm_loop_time *total = &k->journal->loops[loop];
    atomic_fetch_add_explicit(&total->nanoseconds, qm_platform_nanoseconds() - start,
                              memory_order_relaxed);
    atomic_fetch_add_explicit(&total->runs, 1, memory_order_relaxed);
}

static qm_parameter bind(const qm_grid *grid, const qm_region *regions, uint32_t index) {
    if (grid->buffers[index] == QM_NO_BUFFER) {
        return (qm_parameter){grid->values[index]};
    }
    const qm_region *region = &regions[grid->buffers[index]];
    const uintptr_t begin = (uintptr_t)region->address;
    return (qm_parameter){begin + grid->values[index], begin, begin + region->bytes};
}

/* Stores may bypass the caches if the buffers are too large for them together. A buffer that
 * another parameter shares is left out, since it may well have just been read into the caches. */
static void choose_nontemporal(qm_parameter *parameters, uint32_t count) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        bytes += parameters[i].end - parameters[i].begin;
    }
    for (uint32_t i = 0; i < count && bytes >= CACHED_BYTES; i++) {
        uint32_t users = 0;
        for (uint32_t j = 0; j < count; j++) {
            users +=
                parameters[i].begin < parameters[j].end && parameters[j].begin < parameters[i].end;
        }
        parameters[i].nontemporal = users == 1;
    }
}

/* Alone, a worker keeps both arenas in its private scratch. A team has its common tiles in the
 * shared scratch, and in the first worker's part of the workspace. */
static void place_arenas(qm_instance *k, const qm_kernel_needs *needs, uintptr_t workspace) {
    const qm_worker *worker = k->worker;
    const qm_scratchpad *scratch = &worker->team->scratch;
    const size_t own_bytes = needs->tile_bytes[QM_OWN_TILES];
    qm_arena *own = &k->arenas[QM_OWN_TILES];
    qm_arena *common = &k->arenas[QM_COMMON_TILES];
    *own = (qm_arena){(uintptr_t)worker->private_scratch,
                      workspace + (size_t)qm_grid_workspace_bytes(needs) * worker->index,
                      qm_min(own_bytes, scratch->private_bytes)};
    if (k->members > 1) {
        *common = (qm_arena){(uintptr_t)worker->shared_scratch, workspace + own_bytes,
                             scratch->shared_bytes};
    } else {
        *common = (qm_arena){own->scratch + own->scratch_bytes, own->memory + own_bytes,
                             scratch->private_bytes - own->scratch_bytes};
    }
    if (!needs->uses_scratch) {
        own->scratch_bytes = 0;
        common->scratch_bytes = 0;
    }
}

static void run_instances(qm_instance *k, qm_task_fn kernel, uint32_t first, uint32_t end) {
    k->id[0] = first % k->grid[0];
    k->id[1] = first / k->grid[0] % k->grid[1];
    k->id[2] = first / k->grid[0] / k->grid[1];
    for (uint32_t i = first; i < end && !k->is_stopped(k); i++) {
        kernel(k->worker, k);
        /* No member may reuse tiles that another still reads. */
        if (k->members > 1 && !meet(k)) {
            return;
        }
        for (size_t axis = 0; axis < 3 && ++k->id[axis] == k->grid[axis]; axis++) {
            k->id[axis] = 0;
        }
    }
}

qm_status qm_grid_run(qm_worker *worker, qm_task_fn kernel, const qm_grid *grid,
                      const qm_region *regions) {
    const uint32_t count = grid->size[0] * grid->size[1] * grid->size[2];
    const bool together = grid->needs.takes_team && count <= worker->count / 2;
    const qm_parameter journal = bind(grid, regions, grid->parameters + QM_GRID_JOURNAL);
    qm_instance k = {
        .grid = {grid->size[0], grid->size[1], grid->size[2]},
        .member = together ? worker->index : 0,
        .members = together ? worker->count : 1,
        .worker = worker,
        .journal = (qm_journal *)journal.begin, /* NOLINT(performance-no-int-to-ptr) */
        .barrier = meet,
        .fail = fail,
        .copy = copy,
        .wait = qm_worker_copy_wait,
        .print = print,
        .clock = qm_platform_nanoseconds,
        .time = count_time,
        .is_stopped = grid->heeds_interrupt ? is_stopped_or_interrupted : is_stopped,
    };
    for (uint32_t i = 0; i < grid->parameters; i++) {
        k.parameters[i] = bind(grid, regions, i);
    }
    choose_nontemporal(k.parameters, grid->parameters);
    const qm_parameter workspace = bind(grid, regions, grid->parameters + QM_GRID_WORKSPACE);
    place_arenas(&k, &grid->needs, (uintptr_t)workspace.value);
    if (together && count > 0) {
        run_instances(&k, kernel, 0, count);
        return QM_OK;
    }
    const uint32_t claim =
        (uint32_t)qm_clamp(count / worker->count / CLAIMS_PER_WORKER, 1, LONGEST_CLAIM);
    for (uint32_t first = 0; (first = qm_worker_count_up(worker, 0, claim)) < count;) {
        if (qm_team_check(worker->team) != QM_OK) {
            return qm_worker_barrier(worker); /* which fails, and says why */
        }
        run_instances(&k, kernel, first, (uint32_t)qm_min(first + claim, count));
    }
    return QM_OK;
}
