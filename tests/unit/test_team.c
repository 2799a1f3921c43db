#include "base/common.h"
#include "support/tasks.h"

#include <fenv.h>
#include <string.h>

enum { WORKERS = 3, ROUNDS = 100 };

static int open_device(void **state) {
    *state = open_cpu(WORKERS, 1);
    return 0;
}

static int close_device(void **state) {
    qm_device_close(*state);
    return 0;
}

static qm_status exchange_through_scratch(qm_worker *worker, const void *arguments) {
    (void)arguments;
    const uint32_t index = qm_worker_index(worker);
    uint32_t *shared = qm_worker_shared_scratch(worker, NULL);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        shared[index] = round;
        QM_TRY(qm_worker_barrier(worker));
        for (uint32_t other = 0; other < qm_worker_count(worker); other++) {
            if (shared[other] != round) {
                return qm_fail(QM_ERR_DATA, "worker %u is not in round %u", other, round);
            }
        }
        QM_TRY(qm_worker_barrier(worker));
    }
    return QM_OK;
}

static void a_barrier_makes_every_write_visible(void **state) {
    assert_ok(run_task(*state, exchange_through_scratch, NULL));
}

static qm_status fill_scratch(qm_worker *worker, const void *arguments) {
    (void)arguments;
    size_t bytes = 0;
    size_t shared_bytes = 0;
    uint8_t *own = qm_worker_private_scratch(worker, &bytes);
    uint8_t *shared = qm_worker_shared_scratch(worker, &shared_bytes);
    const uint8_t stamp = (uint8_t)(qm_worker_index(worker) + 1);
    memset(own, stamp, bytes);
    QM_TRY(qm_worker_barrier(worker));
    if (qm_worker_index(worker) == 0) {
        memset(shared, 0, shared_bytes);
    }
    QM_TRY(qm_worker_barrier(worker));
    const bool aligned = ((uintptr_t)own | (uintptr_t)shared) % 64 == 0;
    return aligned && own[0] == stamp && own[bytes - 1] == stamp ? QM_OK : QM_ERR_DATA;
}

static void scratch_is_aligned_and_disjoint(void **state) {
    assert_ok(run_task(*state, fill_scratch, NULL));
}

static qm_status draw_from_counters(qm_worker *worker, const void *arguments) {
    int *draws = state_of(arguments);
    for (uint32_t counter = 0; counter < QM_TASK_COUNTERS; counter++) {
        uint32_t value = 0;
        while ((value = qm_worker_count_up(worker, counter, 1)) < ROUNDS) {
            draws[counter * ROUNDS + value]++;
        }
    }
    return QM_OK;
}

static qm_status draw_and_fail(qm_worker *worker, const void *arguments) {
    (void)arguments;
    qm_worker_count_up(worker, 0, 5);
    qm_worker_count_up(worker, QM_TASK_COUNTERS, 1);
    return QM_OK;
}

static void counters_start_every_task_at_zero(void **state) {
    assert_fails(run_task(*state, draw_and_fail, NULL), QM_ERR_ARGUMENT, "no counter 8");
    int draws[QM_TASK_COUNTERS * ROUNDS] = {0};
    qm_program *program = NULL;
    assert_ok(qm_program_create(*state, &program));
    assert_ok(add_task(program, draw_from_counters, draws));
    assert_ok(add_task(program, draw_from_counters, draws));
    assert_ok(qm_program_run(program));
    assert_ok(qm_program_run(program));
    qm_program_release(program);
    for (size_t i = 0; i < QM_COUNT(draws); i++) {
        assert_int_equal(draws[i], 4);
    }
}

/* Copies to the last 8 bytes of private scratch, with the stride that the state gives. */
static qm_status copy_to_the_end(qm_worker *worker, const void *arguments) {
    size_t bytes = 0;
    char *to = qm_worker_private_scratch(worker, &bytes);
    to += bytes - 8;
    memset(to, '.', 8);
    const qm_copy_2d copy = {to, *(size_t *)state_of(arguments), "abcdefghijkl", 4, 2, 3};
    qm_worker_copy_wait(worker, qm_worker_copy_start(worker, &copy));
    return memcmp(to, "ab.ef.ij", 8) == 0 ? QM_OK : QM_ERR_DATA;
}

static void copies_follow_their_strides_and_stay_in_scratch(void **state) {
    assert_ok(run_task(*state, copy_to_the_end, &(size_t){3}));
    assert_fails(run_task(*state, copy_to_the_end, &(size_t){4}), QM_ERR_ARGUMENT, "scratch");
    assert_fails(run_task(*state, copy_to_the_end, &(size_t){SIZE_MAX / 2 + 1}), QM_ERR_ARGUMENT,
                 "scratch");
}

typedef struct desertion {
    uint32_t worker;
    qm_status status;
    atomic_int turned_away;
} desertion;

static qm_status desert(qm_worker *worker, const void *arguments) {
    desertion *d = state_of(arguments);
    QM_TRY(qm_worker_barrier(worker));
    if (qm_worker_index(worker) == d->worker) {
        return qm_fail(d->status, "deserted");
    }
    /* A task that ignores the failure must not hang either. */
    d->turned_away += qm_worker_barrier(worker) != QM_OK;
    d->turned_away += qm_worker_barrier(worker) != QM_OK;
    return QM_OK;
}

static void check_desertion(qm_device *device, desertion *d, qm_status status, const char *words) {
    for (int followed = 0; followed < 2; followed++) {
        atomic_int runs = 0;
        qm_program *program = NULL;
        assert_ok(qm_program_create(device, &program));
        assert_ok(add_task(program, desert, d));
        assert_ok(followed ? add_task(program, count_run, &runs) : QM_OK);
        assert_fails(qm_program_run(program), status, words);
        qm_program_release(program);
        assert_int_equal(atomic_exchange(&d->turned_away, 0), 2 * (WORKERS - 1));
        assert_int_equal(runs, 0);
    }
    assert_ok(run_task(device, exchange_through_scratch, NULL));
}

static void a_failing_worker_frees_the_others(void **state) {
    for (uint32_t worker = 0; worker < WORKERS; worker++) {
        check_desertion(*state, &(desertion){worker, QM_ERR_IO}, QM_ERR_IO,
                        "task 'probe': deserted");
    }
}

static void a_worker_that_leaves_early_frees_the_others(void **state) {
    for (uint32_t worker = 0; worker < WORKERS; worker++) {
        check_desertion(*state, &(desertion){worker, QM_OK}, QM_ERR_ARGUMENT, "left the task");
    }
}

static qm_status check_rounding(qm_worker *worker, const void *arguments) {
    (void)worker;
    (void)arguments;
    volatile float tiny = 0x1p-30F;
    return 1 + tiny == 1 ? QM_OK : qm_fail(QM_ERR_DATA, "the sum was rounded up");
}

static void workers_round_to_nearest_and_the_callers_mode_is_kept(void **state) {
    (void)state;
    fesetround(FE_UPWARD);
    qm_device *device = open_cpu(WORKERS, 1); /* its threads inherit the mode */
    const qm_status inside = run_task(device, check_rounding, NULL);
    const qm_status outside = check_rounding(NULL, NULL);
    fesetround(FE_TONEAREST);
    qm_device_close(device);
    assert_int_equal(inside, QM_OK);
    assert_int_equal(outside, QM_ERR_DATA);
}

static void note_workers(const qm_span *span, void *user) {
    *(uint32_t *)user = span->workers;
}

static uint32_t workers_for_rows(qm_device *device, size_t rows) {
    enum { DEPTH = 1024, MOST_ROWS = 4096 };
    static uint8_t weights[MOST_ROWS * DEPTH / 32 * 34];
    static float x[DEPTH];
    static float out[MOST_ROWS];
    const qm_product product = {sizeof product, QM_TYPE_Q8_0, weights, x, out, rows, DEPTH, 1};
    uint32_t workers = 0;
    qm_device_profile(device, note_workers, &workers);
    assert_ok(qm_matmul(device, &product));
    qm_device_profile(device, NULL, NULL);
    return workers;
}

static void small_products_stay_on_one_thread(void **state) {
    assert_int_equal(workers_for_rows(*state, 8), 1);
    assert_int_equal(workers_for_rows(*state, 4096), WORKERS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_barrier_makes_every_write_visible),
        cmocka_unit_test(scratch_is_aligned_and_disjoint),
        cmocka_unit_test(counters_start_every_task_at_zero),
        cmocka_unit_test(copies_follow_their_strides_and_stay_in_scratch),
        cmocka_unit_test(a_failing_worker_frees_the_others),
        cmocka_unit_test(a_worker_that_leaves_early_frees_the_others),
        cmocka_unit_test(workers_round_to_nearest_and_the_callers_mode_is_kept),
        cmocka_unit_test(small_products_stay_on_one_thread),
    };
    fail_on_hang();
    return cmocka_run_group_tests(tests, open_device, close_device);
}
