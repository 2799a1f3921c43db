/* Random work, events and failures from several threads, against a model that does each thing at
 * the moment when it is submitted.
 *
 * Each task writes a cell of plain memory from two others: its stream's last, and the last before
 * the record that the stream waited for. So a task that runs early, twice, or despite a failure
 * leaves a wrong value, and is a race that ThreadSanitizer sees. */
#include "base/common.h"
#include "base/random.h"
#include "support/tasks.h"

#include <pthread.h>

enum { THREADS = 3, STREAMS_EACH = 3, EVENTS = 4, ACTIONS = 1500 };

typedef struct cell {
    uint64_t value;    /* written by a task */
    uint64_t expected; /* written by the model */
} cell;

/* A point in a stream. */
typedef struct history {
    qm_status status;
    const cell *last;
} history;

typedef struct modelled_stream {
    qm_stream *stream;
    history now;
    const cell *awaited;
} modelled_stream;

typedef struct modelled_event {
    pthread_mutex_t lock; /* makes a call and the model's step one act */
    qm_event *event;
    history recorded;
} modelled_event;

typedef struct actor {
    qm_device *device;
    modelled_event *events; /* shared by all actors */
    uint64_t random;
    modelled_stream streams[STREAMS_EACH];
    cell cells[ACTIONS];
    size_t action;
    size_t surprises; /* calls whose status the model did not allow */
} actor;

typedef struct mixing {
    cell *out;
    const cell *in[2];
    uint64_t salt;
} mixing;

static const cell origin;

static uint64_t mix(uint64_t first, uint64_t second, uint64_t salt) {
    uint64_t state = first + 3 * second + salt;
    return qm_random_next(&state);
}

static qm_status mix_task(qm_worker *worker, const void *arguments) {
    const mixing *m = arguments;
    if (qm_worker_count_up(worker, 0, 1) == 0) {
        m->out->value += mix(m->in[0]->value, m->in[1]->value, m->salt);
    }
    return QM_OK;
}

static void expect_exactly(actor *a, qm_status got, qm_status wanted) {
    a->surprises += got != wanted;
}

/* A stream that is bound to fail takes work until it has. */
static void expect_submitted(actor *a, const modelled_stream *s, qm_status got) {
    a->surprises += got != QM_OK && got != s->now.status;
}

static void compute(actor *a, modelled_stream *s) {
    const mixing m = {&a->cells[a->action], {s->now.last, s->awaited}, qm_random_next(&a->random)};
    const qm_op op = {sizeof op, QM_OP_TASK, .task = mix_task, .arguments = &m,
                      .argument_bytes = sizeof m};
    expect_submitted(a, s, qm_stream_submit(s->stream, &op));
    if (s->now.status == QM_OK) {
        m.out->expected = mix(m.in[0]->expected, m.in[1]->expected, m.salt);
        s->now.last = m.out;
    }
}

static void fail_stream(actor *a, modelled_stream *s) {
    expect_submitted(a, s, submit_task(s->stream, fail_on_purpose, NULL));
    s->now.status = s->now.status == QM_OK ? QM_ERR_DATA : s->now.status;
}

static modelled_event *lock_an_event(actor *a) {
    modelled_event *e = &a->events[qm_random_below(&a->random, EVENTS)];
    pthread_mutex_lock(&e->lock);
    return e;
}

static void record(actor *a, modelled_stream *s) {
    modelled_event *e = lock_an_event(a);
    expect_exactly(a, qm_event_record(e->event, s->stream), QM_OK);
    e->recorded = s->now;
    pthread_mutex_unlock(&e->lock);
}

static void wait_for_event(actor *a, modelled_stream *s) {
    modelled_event *e = lock_an_event(a);
    expect_submitted(a, s, qm_stream_wait(s->stream, e->event));
    if (s->now.status == QM_OK) {
        s->now.status = e->recorded.status;
        s->awaited = e->recorded.last;
    }
    pthread_mutex_unlock(&e->lock);
}

static void synchronize_event(actor *a, modelled_stream *s) {
    (void)s;
    modelled_event *e = lock_an_event(a);
    expect_exactly(a, qm_event_synchronize(e->event), e->recorded.status);
    a->surprises += e->recorded.last->value != e->recorded.last->expected;
    pthread_mutex_unlock(&e->lock);
}

static void query(actor *a, modelled_stream *s) {
    bool idle = false;
    const qm_status status = qm_stream_query(s->stream, &idle);
    expect_submitted(a, s, status);
    a->surprises +=
        idle && (status != s->now.status || s->now.last->value != s->now.last->expected);
}

static void recover(actor *a, modelled_stream *s) {
    if (s->now.status != QM_OK) {
        expect_exactly(a, qm_stream_synchronize(s->stream), s->now.status);
        expect_exactly(a, qm_stream_clear(s->stream), QM_OK);
        s->now.status = QM_OK;
    }
}

/* What a cancellation cuts off is a race, so the stream is emptied first. */
static void cancel(actor *a, modelled_stream *s) {
    expect_exactly(a, qm_stream_synchronize(s->stream), s->now.status);
    qm_stream_cancel(s->stream);
    s->now.status = s->now.status == QM_OK ? QM_ERR_CANCELLED : s->now.status;
}

static void start_stream(actor *a, modelled_stream *s) {
    qm_stream_release(s->stream);
    *s = (modelled_stream){.now.last = &origin, .awaited = &origin};
    expect_exactly(a, qm_stream_create(a->device, &s->stream), QM_OK);
}

static void *act(void *argument) {
    static const struct {
        uint32_t percent;
        void (*run)(actor *a, modelled_stream *s);
    } actions[] = {
        {45, compute}, {14, record},     {14, wait_for_event}, {15, recover},          {5, query},
        {1, cancel},   {2, fail_stream}, {2, start_stream},    {2, synchronize_event},
    };
    actor *a = argument;
    for (size_t i = 0; i < STREAMS_EACH; i++) {
        start_stream(a, &a->streams[i]);
    }
    for (a->action = 0; a->action < ACTIONS; a->action++) {
        size_t chosen = 0;
        uint32_t draw = qm_random_below(&a->random, 100);
        while (draw >= actions[chosen].percent) {
            draw -= actions[chosen++].percent;
        }
        actions[chosen].run(a, &a->streams[qm_random_below(&a->random, STREAMS_EACH)]);
    }
    for (modelled_stream *s = a->streams; s < a->streams + STREAMS_EACH; s++) {
        expect_exactly(a, qm_stream_synchronize(s->stream), s->now.status);
        qm_stream_release(s->stream);
    }
    return NULL;
}

static void check_actor(const actor *a) {
    size_t written = 0;
    for (size_t i = 0; i < ACTIONS; i++) {
        assert_int_equal(a->cells[i].value, a->cells[i].expected);
        written += a->cells[i].value != 0;
    }
    assert_int_equal(a->surprises, 0);
    assert_true(written > ACTIONS / 10);
}

static void stress(uint32_t threads, uint32_t queues, uint64_t seed) {
    static actor actors[THREADS];
    qm_device *device = open_cpu(threads, queues);
    modelled_event events[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        events[i] = (modelled_event){.event = new_event(device), .recorded.last = &origin};
        pthread_mutex_init(&events[i].lock, NULL);
    }
    pthread_t handles[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        actors[i] = (actor){.device = device, .events = events, .random = qm_random_next(&seed)};
        assert_int_equal(pthread_create(&handles[i], NULL, act, &actors[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(handles[i], NULL);
    }
    for (size_t i = 0; i < EVENTS; i++) {
        qm_event_release(events[i].event);
        pthread_mutex_destroy(&events[i].lock);
    }
    qm_device_close(device);
    for (size_t i = 0; i < THREADS; i++) {
        check_actor(&actors[i]);
    }
}

static void one_queue_agrees_with_the_model(void **state) {
    (void)state;
    stress(1, 1, 1);
    stress(2, 1, 2);
}

static void several_queues_agree_with_the_model(void **state) {
    (void)state;
    stress(4, 4, 3);
    stress(4, 2, 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_queue_agrees_with_the_model),
        cmocka_unit_test(several_queues_agree_with_the_model),
    };
    fail_on_hang();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
