/* `door` counts the workers that have entered the phase, above a bit that says whether it is shut.
 * The first to run out of tiles shuts it, and adds that count to `inside`. Each worker subtracts
 * one as it leaves, so `inside` comes back to zero only when the last has left.
 *
 * Only a worker that is inside may read the phase or the work, which can end without the others. */
#include "team/phase.h"

enum { ENTRANT = 2 * QM_DOOR_SHUT };

static bool enter(qm_team *team) {
    return !(atomic_load_explicit(&team->door, memory_order_relaxed) & QM_DOOR_SHUT) &&
           !(atomic_fetch_add_explicit(&team->door, ENTRANT, memory_order_acquire) & QM_DOOR_SHUT);
}

/* Returns whether this worker is the last to leave. */
static bool leave(qm_team *team) {
    const uint32_t door = atomic_fetch_or_explicit(&team->door, QM_DOOR_SHUT, memory_order_relaxed);
    const int change = door & QM_DOOR_SHUT ? -1 : (int)(door / ENTRANT) - 1;
    return atomic_fetch_add_explicit(&team->inside, change, memory_order_acq_rel) + change == 0;
}

static void give_tiles(qm_worker *worker, uint64_t first, uint64_t end) {
    atomic_store_explicit(&worker->unclaimed, first | end << 32, memory_order_relaxed);
}

/* The owner works forwards and others backwards, so that the owner's reads stay consecutive. */
static bool take_tile(qm_worker *owner, bool is_own, size_t *tile) {
    uint64_t range = atomic_load_explicit(&owner->unclaimed, memory_order_relaxed);
    while ((uint32_t)range < range >> 32) {
        const uint64_t rest = is_own ? range + 1 : range - (UINT64_C(1) << 32);
        if (atomic_compare_exchange_weak_explicit(&owner->unclaimed, &range, rest,
                                                  memory_order_relaxed, memory_order_relaxed)) {
            *tile = (uint32_t)(is_own ? range : rest >> 32);
            return true;
        }
    }
    return false;
}

bool qm_phase_claim(qm_worker *worker, size_t *tile) {
    qm_team *team = worker->team;
    for (; worker->passed < worker->count; worker->passed++) {
        const uint32_t place = worker->index + worker->passed;
        qm_worker *owner = &team->workers[place < team->size ? place : place - team->size];
        if (take_tile(owner, owner == worker, tile)) {
            return true;
        }
    }
    return false;
}

static void run_part(qm_worker *worker, const qm_phase *phase) {
    qm_team *team = worker->team;
    worker->count = phase->solo ? 1 : team->size;
    worker->passed = 0;
    worker->copies = 0;
    qm_phase_skip_time(worker);
    const uint64_t mode = qm_platform_enter_float_mode();
    const qm_status status = team->work->run(team->work, worker);
    qm_platform_restore_float_mode(mode);
    qm_phase_charge_time(worker, 0);
    if (status != QM_OK) {
        qm_team_fail(team, status);
    }
    if (phase->kind == QM_PHASE_TASK) {
        qm_worker_leave_task(worker);
    }
}

static void open_phase(qm_team *team, const qm_phase *phase) {
    team->phase = *phase;
    for (uint32_t i = 0; phase->kind == QM_PHASE_TILES && i < team->size; i++) {
        give_tiles(&team->workers[i], qm_share_start(phase->tiles, i, team->size),
                   qm_share_start(phase->tiles, i + 1, team->size));
    }
    atomic_store_explicit(&team->door, 0, memory_order_release);
    qm_signal_raise(&team->news);
}

/* Returns false if the work is over, or has failed. */
static bool find_next_phase(qm_worker *worker, qm_phase *phase) {
    qm_team *team = worker->team;
    *phase = (qm_phase){QM_PHASE_NONE};
    if (qm_team_check(team) != QM_OK) {
        return false;
    }
    qm_status status = team->work->next(team->work, worker, phase);
    if (status == QM_OK && (uint64_t)phase->tiles >> 32 != 0) {
        status = qm_fail(QM_ERR_LIMIT, "an op has more than %u tiles", UINT32_MAX);
    }
    if (status != QM_OK) {
        qm_team_fail(team, status);
    }
    phase->solo |= team->size == 1;
    return status == QM_OK && phase->kind != QM_PHASE_NONE;
}

static void advance(qm_worker *worker) {
    qm_team *team = worker->team;
    for (qm_phase phase; find_next_phase(worker, &phase);) {
        if (!phase.solo) {
            open_phase(team, &phase);
            return;
        }
        give_tiles(worker, 0, phase.tiles);
        run_part(worker, &phase);
    }
    atomic_store_explicit(&team->done, true, memory_order_release);
    if (worker->index != 0) {
        qm_signal_raise(&team->news);
    }
}

void qm_team_begin(qm_worker *worker, qm_work *work) {
    qm_team *team = worker->team;
    team->work = work;
    atomic_store_explicit(&team->done, false, memory_order_relaxed);
    /* Writing only after a failure leaves this line in the workers' caches. */
    if (atomic_load_explicit(&team->status, memory_order_relaxed) != QM_OK) {
        atomic_store_explicit(&team->status, QM_OK, memory_order_relaxed);
    }
    advance(worker);
}

/* Memory would otherwise be idle during the last tiles of a phase and the solo phases after it. */
static void prefetch_until_news(qm_worker *worker, const qm_upcoming *upcoming, uint32_t seen) {
    qm_team *team = worker->team;
    const size_t first = qm_share_start(upcoming->tiles, worker->index, team->size);
    const size_t end = qm_share_start(upcoming->tiles, worker->index + 1, team->size);
    const size_t bytes = qm_min((end - first) * upcoming->tile_bytes, upcoming->most_bytes);
    const uintptr_t share = upcoming->address + first * upcoming->tile_bytes;
    for (size_t at = 0; at < bytes && qm_signal_read(&team->news) == seen; at += QM_CACHE_LINE) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the memory may have been freed */
        __builtin_prefetch((const void *)(share + at), 0, 2);
    }
}

void qm_team_serve(qm_worker *worker, const atomic_bool *until) {
    qm_team *team = worker->team;
    qm_upcoming upcoming = {0};
    for (;;) {
        const uint32_t seen = qm_signal_read(&team->news);
        if (atomic_load_explicit(until, memory_order_acquire)) {
            return;
        }
        if (!enter(team)) {
            prefetch_until_news(worker, &upcoming, seen);
            qm_signal_wait(&team->news, seen, team->patience);
            continue;
        }
        upcoming = team->phase.upcoming;
        run_part(worker, &team->phase);
        if (leave(team)) {
            advance(worker);
        }
    }
}
