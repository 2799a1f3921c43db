/* Each part runs in processes of its own and has a share of the time, so that one which crashes or
 * hangs costs only its own findings. */
#include "cli/bench/survey.h"

#include "base/clock.h"
#include "base/system.h"
#include "cli/bench/shapes.h"
#include "cli/check/supervisor.h"
#include "cli/console.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SHARDS = 8, GRACE_SECONDS = 5, POLL_MICROSECONDS = 50000, CASE_SECONDS = 20 };

typedef struct assignment {
    const cli_survey *survey;
    double deadline;
    size_t shard;
    size_t shards;
} assignment;

typedef struct part {
    const char *title;
    int (*run)(const assignment *work);
    double ends_at; /* as a share of the whole time; what one part saves goes to the next */
    bool is_sharded;
} part;

static int compare_logits(const assignment *work) {
    cli_compute compute = *work->survey->settings;
    if (work->survey->model_path != NULL) {
        return cli_compute_finish(&compute,
                                  cli_compare_with_cpu(&compute, work->survey->model_path));
    }
    char path[PATH_MAX];
    qm_status status = cli_write_temporary_shape("1b", "q4_k_m", path);
    if (status == QM_OK) {
        const int model = open(path, O_RDONLY); /* with no name, it goes when this process does */
        unlink(path);
        snprintf(path, sizeof path, "/proc/self/fd/%d", model);
        status = cli_compare_with_cpu(&compute, path);
    }
    return cli_compute_finish(&compute, status);
}

/* Becomes `qmill bench`, with those options and the device's. */
static int run_bench(const assignment *work, const char *const *options) {
    const cli_compute *settings = work->survey->settings;
    const char *words[32] = {"qmill", "bench"};
    size_t count = 2;
    while (*options != NULL) {
        words[count++] = *options++;
    }
    words[count++] = "--device";
    words[count++] = settings->device_name;
    words[count++] = settings->arch ? "--arch" : NULL;
    words[count] = settings->arch;
    const char *program = qm_system_own_program();
    execvp(program ? program : "qmill", (char *const *)words);
    return cli_exit_code(qm_fail(QM_ERR_IO, "cannot run qmill bench: %s", strerror(errno)));
}

static int time_products(const assignment *work) {
    return run_bench(work, (const char *[]){"gpu", "--no-check", "-r", "10", "--type",
                                            "q4_k,q6_k,q8_0,tq4_1s,f16", NULL});
}

static int time_model(const assignment *work) {
    return run_bench(
        work, (const char *[]){"--shape", "8b", "-p", "16,512,2048", "-n", "64", "-r", "10", NULL});
}

static int sweep(const assignment *work) {
    const check_request request = {
        .device = work->survey->settings->device_name,
        .arch = work->survey->settings->arch,
        .timeout = CASE_SECONDS,
        .quiet = true,
        .describes_device = work->shard == 0,
        .shard = work->shard,
        .shards = work->shards,
        .deadline = work->deadline - CASE_SECONDS,
    };
    return check_sweep_and_sum_up(&request) == 0 ? 0 : CLI_EXIT_FAILURE;
}

/* Returns whether the process ended well, by the deadline. */
static bool await(pid_t child, double deadline) {
    int ending = 0;
    bool was_late = false;
    while (child > 0 && waitpid(child, &ending, WNOHANG) == 0) {
        if (qm_seconds_now() > deadline + (was_late ? GRACE_SECONDS : 0)) {
            kill(child, was_late ? SIGKILL : SIGTERM);
            was_late = true;
        }
        usleep(POLL_MICROSECONDS);
    }
    if (child < 0) {
        printf("It could not be started.\n");
    } else if (was_late) {
        printf("Its time ran out.\n");
    } else if (WIFSIGNALED(ending)) {
        printf("It crashed: %s.\n", strsignal(WTERMSIG(ending)));
    }
    return child > 0 && !was_late && ending == 0;
}

static bool run_part(const part *p, assignment work) {
    printf("\n== %s\n", p->title);
    fflush(stdout);
    pid_t children[MOST_SHARDS];
    work.shards = p->is_sharded ? qm_clamp(sysconf(_SC_NPROCESSORS_ONLN), 1, MOST_SHARDS) : 1;
    for (work.shard = 0; work.shard < work.shards; work.shard++) {
        children[work.shard] = fork();
        if (children[work.shard] == 0) {
            const int code = p->run(&work);
            fflush(stdout);
            _exit(code);
        }
    }
    bool passed = true;
    for (size_t i = 0; i < work.shards; i++) {
        passed &= await(children[i], work.deadline);
    }
    return passed;
}

int cli_run_survey(const void *survey) {
    static const part parts[] = {
        {"Self-tests, and logits against the CPU's", compare_logits, 0.2},
        {"Products", time_products, 0.35},
        {"A whole model", time_model, 0.55},
        {"The sweep", sweep, 1, .is_sharded = true},
    };
    const double start = qm_seconds_now();
    const double seconds = ((const cli_survey *)survey)->seconds;
    size_t failures = 0;
    signal(SIGCHLD, SIG_DFL);
    for (const part *p = parts; p < parts + QM_COUNT(parts); p++) {
        const bool passed = run_part(p, (assignment){survey, start + p->ends_at * seconds});
        printf("== %s, at %.0f s\n", passed ? "Done" : "FAILED", qm_seconds_now() - start);
        failures += !passed;
    }
    return failures == 0 ? 0 : CLI_EXIT_FAILURE;
}
