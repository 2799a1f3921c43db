/* The team's barrier and dispatch beside OpenMP's, and what idle workers cost. */
#include "backend/cpu/cpu.h"
#include "base/clock.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/statistics.h"
#include "plan/execute.h"
#include "team/pool.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>
#include <time.h>

enum { MOST_REPETITIONS = 100 };
enum { QMILL, OPENMP, SIDES };
enum { BARRIER, DISPATCH, CALL, TESTS };

static const double sample_seconds = 0.01;
static const double idle_seconds = 0.5;

/* What GCC turns `omp parallel` and `omp barrier` into. All are NULL without libgomp. */
typedef struct openmp {
    void (*parallel)(void (*region)(void *), void *data, unsigned threads, unsigned flags);
    void (*barrier)(void);
    int (*team_size)(void);
} openmp;

typedef struct bench {
    qm_pool pool;
    qm_worker workers[QM_MAX_WORKERS];
    qm_program *empty_program;
    openmp omp;
    atomic_size_t omp_rounds;
    atomic_uint omp_threads;
    int64_t repetitions;
    double idle_cpu_percent;           /* of one CPU, for the whole process */
    double microseconds[TESTS][SIDES]; /* medians; NAN for a side that is missing */
} bench;

static qm_status do_nothing(qm_worker *worker, const void *arguments) {
    (void)worker;
    (void)arguments;
    return QM_OK;
}

static qm_status meet_at_barriers(qm_worker *worker, const void *rounds) {
    for (size_t left = *(const size_t *)rounds; left > 0; left--) {
        QM_TRY(qm_worker_barrier(worker));
    }
    return QM_OK;
}

/* Runs a task on the pool some times over, without the queue that a call goes through. */
static qm_status dispatch(bench *b, qm_task_fn task, size_t argument, size_t times) {
    qm_step step = {
        .op = {.kind = QM_OP_TASK}, .kernel = &(qm_kernel){.op = QM_OP_TASK}, .task = task};
    memcpy(step.op.arguments, &argument, sizeof argument);
    for (size_t i = 0; i < times; i++) {
        qm_execution execution;
        qm_execution_init(&execution, &(qm_routine){&step, 1}, NULL);
        QM_TRY(qm_pool_run(&b->pool, &execution.work));
    }
    return QM_OK;
}

static qm_status our_barriers(bench *b, size_t rounds) {
    return dispatch(b, meet_at_barriers, rounds, 1);
}

static qm_status our_dispatches(bench *b, size_t rounds) {
    return dispatch(b, do_nothing, 0, rounds);
}

static qm_status our_calls(bench *b, size_t rounds) {
    for (size_t i = 0; i < rounds; i++) {
        QM_TRY(qm_program_run(b->empty_program));
    }
    return QM_OK;
}

static void empty_region(void *data) {
    (void)data;
}

static void barrier_region(void *data) {
    bench *b = data;
    for (size_t left = atomic_load(&b->omp_rounds); left > 0; left--) {
        b->omp.barrier();
    }
    atomic_store(&b->omp_threads, (unsigned)b->omp.team_size());
}

static qm_status openmp_barriers(bench *b, size_t rounds) {
    atomic_store(&b->omp_rounds, rounds);
    b->omp.parallel(barrier_region, b, b->pool.team.size, 0);
    if (atomic_load(&b->omp_threads) != b->pool.team.size) {
        return QM_FAIL(QM_ERR_LIMIT,
                       "OpenMP gave fewer than %u threads: unset OMP_THREAD_LIMIT and OMP_DYNAMIC",
                       b->pool.team.size);
    }
    return QM_OK;
}

static qm_status openmp_dispatches(bench *b, size_t rounds) {
    for (size_t i = 0; i < rounds; i++) {
        b->omp.parallel(empty_region, NULL, b->pool.team.size, 0);
    }
    return QM_OK;
}

typedef qm_status (*rounds_fn)(bench *b, size_t rounds);

/* A call is a dispatch by way of the public API and a queue, for which OpenMP has no other form. */
static const struct {
    const char *name;
    rounds_fn sides[SIDES];
} tests[TESTS] = {
    [BARRIER] = {"barrier", {our_barriers, openmp_barriers}},
    [DISPATCH] = {"dispatch", {our_dispatches, openmp_dispatches}},
    [CALL] = {"call", {our_calls, openmp_dispatches}},
};

/* The library stays open, since its threads never end. */
static openmp open_openmp(void) {
    openmp omp = {0};
    void *library = dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library != NULL) {
        *(void **)&omp.parallel = dlsym(library, "GOMP_parallel");
        *(void **)&omp.barrier = dlsym(library, "GOMP_barrier");
        *(void **)&omp.team_size = dlsym(library, "omp_get_num_threads");
    }
    if (omp.parallel == NULL || omp.barrier == NULL || omp.team_size == NULL) {
        cli_error("warning: libgomp.so.1 is missing or unusable, so OpenMP is left out");
        return (openmp){0};
    }
    return omp;
}

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

/* Sleeps for under a second, and returns how many CPUs the other threads kept busy meanwhile. */
static double load_while_sleeping(double seconds) {
    const double start = qm_seconds_now();
    const double used = cpu_seconds();
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * seconds)}, NULL);
    return (cpu_seconds() - used) / (qm_seconds_now() - start);
}

/* Either side's workers spin for a while after a task, on the CPUs that the other side needs. */
static qm_status wait_for_spinners(void) {
    for (int tries = 0; tries < 200; tries++) {
        if (load_while_sleeping(0.015) < 0.05) {
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_LIMIT,
                   "idle threads keep spinning: unset OMP_WAIT_POLICY and GOMP_SPINCOUNT");
}

/* The first round wakes the workers, and is not counted. */
static qm_status take_sample(bench *b, rounds_fn run_rounds, double *microseconds) {
    QM_TRY(wait_for_spinners());
    QM_TRY(run_rounds(b, 1));
    for (size_t rounds = 16;; rounds *= 2) {
        const double start = qm_seconds_now();
        QM_TRY(run_rounds(b, rounds));
        const double seconds = qm_seconds_now() - start;
        if (seconds >= sample_seconds) {
            *microseconds = 1e6 * seconds / (double)rounds;
            return QM_OK;
        }
    }
}

static qm_status compare(bench *b, size_t test) {
    const size_t sides = b->omp.parallel != NULL ? SIDES : 1;
    const size_t repetitions = (size_t)b->repetitions;
    double samples[SIDES][MOST_REPETITIONS];
    for (size_t i = 0; i < repetitions; i++) {
        for (size_t side = 0; side < sides; side++) {
            QM_TRY(take_sample(b, tests[test].sides[side], &samples[side][i]));
        }
    }
    for (size_t side = 0; side < SIDES; side++) {
        b->microseconds[test][side] =
            side < sides ? cli_summarize(samples[side], repetitions).median : NAN;
    }
    return QM_OK;
}

static qm_status run_tests(bench *b) {
    /* From the end of a task, so that the spin before the sleep is counted. */
    QM_TRY(wait_for_spinners());
    QM_TRY(our_calls(b, 1));
    b->idle_cpu_percent = 100 * load_while_sleeping(idle_seconds);

    b->omp = open_openmp();
    for (size_t test = 0; test < TESTS; test++) {
        QM_TRY(compare(b, test));
    }
    return QM_OK;
}

static qm_status measure(bench *b, qm_device *device) {
    if (device->backend != &qm_cpu_backend) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "the team can be timed only on the CPU");
    }
    const qm_op empty = {.size = sizeof empty, .kind = QM_OP_TASK, .task = do_nothing};
    QM_TRY(qm_program_create(device, &b->empty_program));
    QM_TRY(qm_program_add(b->empty_program, &empty));

    static uint8_t no_scratch;
    const qm_cpu *cpu = device->state;
    QM_TRY(qm_pool_start(&b->pool, b->workers, device->limits.threads,
                         (qm_scratchpad){.memory = &no_scratch},
                         qm_usual_patience(device->limits.threads > cpu->topology.cpus)));
    const qm_status status = run_tests(b);
    qm_pool_stop(&b->pool);
    return status;
}

static qm_status print_json(const bench *b) {
    json_t *json = json_object();
    cli_json_set(&json, "threads", cli_json_count(b->pool.team.size));
    for (size_t test = 0; test < TESTS; test++) {
        json_t *times = json_object();
        cli_json_set(&times, "qmill_us", cli_json_real(b->microseconds[test][QMILL]));
        cli_json_set(&times, "openmp_us", cli_json_real(b->microseconds[test][OPENMP]));
        cli_json_set(&json, tests[test].name, times);
    }
    cli_json_set(&json, "idle_cpu_percent", cli_json_real(b->idle_cpu_percent));
    return cli_json_print(json);
}

static void print_text(const bench *b) {
    printf("threads: %u\n\n%-9s %10s %10s %8s\n", b->pool.team.size, "", "qmill us", "OpenMP us",
           "ratio");
    for (size_t test = 0; test < TESTS; test++) {
        const double *times = b->microseconds[test];
        printf("%-9s %10.3f", tests[test].name, times[QMILL]);
        if (isnan(times[OPENMP])) {
            printf(" %10s %8s\n", "-", "-");
        } else {
            printf(" %10.3f %7.2fx\n", times[OPENMP], times[QMILL] / times[OPENMP]);
        }
    }
    printf("\nidle workers: %.2f%% of one CPU, in the %.1f s after a task\n", b->idle_cpu_percent,
           idle_seconds);
}

static int run(const cli_command *command, int argc, char **argv) {
    bench b = {.repetitions = 11};
    const char *output = "text";
    cli_compute compute = {0};
    const cli_option options[] = {
        {"-r, --repetitions", "N", "repetitions, whose median is shown (default: 11)",
         .integer = &b.repetitions, .least = 1, .most = MOST_REPETITIONS},
        {"-o, --output", "FORMAT", "text or json", .text = &output, .choices = "text|json"},
        {.more = cli_compute_options(&compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    qm_status status = cli_compute_open(&compute);
    if (status == QM_OK) {
        status = measure(&b, compute.device);
    }
    if (status == QM_OK && strcmp(output, "json") == 0) {
        status = print_json(&b);
    } else if (status == QM_OK) {
        print_text(&b);
    }
    qm_program_release(b.empty_program);
    return cli_compute_finish(&compute, status);
}

const cli_command cli_bench_team = {
    .name = "bench team",
    .summary = "Time the team's barrier and dispatch beside OpenMP's",
    .usage = "[OPTIONS]",
    .examples = "  qmill bench team\n"
                "  qmill bench team -t 4 -o json\n\n"
                "A dispatch runs an empty task on every worker. A call does that through\n"
                "qm_program_run(). Both are set against an empty parallel region of libgomp.\n",
    .run = run,
};
