/* How a team shares out the tiles of its phases. */
#include "support/tasks.h"
#include "team/phase.h"
#include "team/pool.h"

#include <sched.h>

enum { WORKERS = 3, PHASES = 60, MOST_TILES = 11 };

/* Phases that are empty, smaller than the team, and solo. */
typedef struct counting {
    qm_work work;
    bool all_solo;
    size_t begun;
    int claims[PHASES][MOST_TILES];
    size_t order[MOST_TILES]; /* of the tiles in the last full phase, if one worker does them all */
} counting;

static size_t tiles_in(size_t phase) {
    return phase * 7 % (MOST_TILES + 1);
}

static bool claimed_once(const counting *c, size_t phase) {
    bool once = true;
    for (size_t tile = 0; tile < MOST_TILES; tile++) {
        once = once && c->claims[phase][tile] == (tile < tiles_in(phase));
    }
    return once;
}

static qm_status next_phase(qm_work *work, qm_worker *worker, qm_phase *phase) {
    (void)worker;
    counting *c = (counting *)work;
    if (c->begun > 0 && !claimed_once(c, c->begun - 1)) {
        return qm_fail(QM_ERR_DATA, "phase %zu ended unfinished", c->begun - 1);
    }
    if (c->begun < PHASES) {
        *phase = (qm_phase){QM_PHASE_TILES, c->all_solo || c->begun % 5 == 1, tiles_in(c->begun)};
        c->begun++;
    }
    return QM_OK;
}

static qm_status claim_tiles(qm_work *work, qm_worker *worker) {
    counting *c = (counting *)work;
    for (size_t tile = 0; qm_phase_claim(worker, &tile);) {
        sched_yield();
        c->claims[c->begun - 1][tile]++;
    }
    return QM_OK;
}

static qm_status claim_in_order(qm_work *work, qm_worker *worker) {
    counting *c = (counting *)work;
    size_t done = 0;
    for (size_t tile = 0; qm_phase_claim(worker, &tile);) {
        c->claims[c->begun - 1][tile]++;
        if (tiles_in(c->begun - 1) == MOST_TILES && worker->count > 1) {
            c->order[done++] = tile;
        }
    }
    return QM_OK;
}

static qm_pool pool;
static qm_worker workers[WORKERS];
static uint8_t no_scratch;

static int start_pool(void **state) {
    (void)state;
    return qm_pool_start(&pool, workers, WORKERS, (qm_scratchpad){.memory = &no_scratch},
                         qm_usual_patience(true));
}

static int stop_pool(void **state) {
    (void)state;
    qm_pool_stop(&pool);
    return 0;
}

static void each_tile_is_done_once_and_before_the_next_phase(void **state) {
    (void)state;
    for (int repeat = 0; repeat < 5; repeat++) {
        counting c = {{next_phase, claim_tiles}};
        assert_ok(qm_pool_run(&pool, &c.work));
        assert_int_equal(c.begun, PHASES);
    }
}

static void await_sleepers(void) {
    while (atomic_load(&pool.team.news.sleepers) != WORKERS - 1) {
        sched_yield();
    }
}

static void idle_workers_sleep_until_a_phase_needs_them(void **state) {
    (void)state;
    await_sleepers();
    const uint32_t news = qm_signal_read(&pool.team.news);
    counting solo = {{next_phase, claim_tiles}, .all_solo = true};
    assert_ok(qm_pool_run(&pool, &solo.work));
    assert_int_equal(solo.begun, PHASES);
    assert_int_equal(qm_signal_read(&pool.team.news), news);

    counting shared = {{next_phase, claim_tiles}};
    assert_ok(qm_pool_run(&pool, &shared.work));
    assert_int_not_equal(qm_signal_read(&pool.team.news), news);
    await_sleepers();
}

/* The team has no threads, as if all but one were descheduled for good. */
static void a_worker_does_its_own_share_first_and_waits_for_no_absent_one(void **state) {
    (void)state;
    static qm_team team;
    qm_team_init(&team, workers, WORKERS, (qm_scratchpad){.memory = &no_scratch},
                 qm_usual_patience(false));
    counting c = {{next_phase, claim_in_order}};
    qm_team_begin(&workers[1], &c.work);
    qm_team_serve(&workers[1], &team.done);
    assert_ok(qm_team_result(&team));
    assert_int_equal(c.begun, PHASES);
    const size_t own_then_others_backwards[MOST_TILES] = {3, 4, 5, 6, 10, 9, 8, 7, 2, 1, 0};
    assert_memory_equal(c.order, own_then_others_backwards, sizeof c.order);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_tile_is_done_once_and_before_the_next_phase,
                                        start_pool, stop_pool),
        cmocka_unit_test_setup_teardown(idle_workers_sleep_until_a_phase_needs_them, start_pool,
                                        stop_pool),
        cmocka_unit_test(a_worker_does_its_own_share_first_and_waits_for_no_absent_one),
    };
    fail_on_hang();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
