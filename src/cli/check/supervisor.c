#include "cli/check/supervisor.h"

#include "cli/console.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void run_child(const check_request *request, check_progress *progress) {
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    signal(SIGALRM, SIG_DFL);
    exit(cli_exit_code(check_sweep(request, progress)));
}

static void report_death(const check_request *request, int ending, check_progress *progress) {
    char reason[96];
    if (!WIFSIGNALED(ending)) {
        snprintf(reason, sizeof reason, "crashed with exit status %d", WEXITSTATUS(ending));
    } else if (WTERMSIG(ending) == SIGALRM) {
        snprintf(reason, sizeof reason, "hung for %u s", request->timeout);
    } else {
        snprintf(reason, sizeof reason, "crashed: %s", strsignal(WTERMSIG(ending)));
    }
    check_report_failure(progress, reason);
    progress->in_entry = false;
}

/* Returns whether the sweep reached the end of the table. */
static bool supervise(const check_request *request, check_progress *progress) {
    signal(SIGCHLD, SIG_DFL);
    for (;;) {
        const pid_t child = fork();
        if (child == 0) {
            run_child(request, progress);
        }
        int ending = 0;
        if (child < 0 || waitpid(child, &ending, 0) < 0) {
            cli_error("cannot run the sweep: %s", strerror(errno));
            return false;
        }
        if (WIFSIGNALED(ending) && (!progress->in_entry || WTERMSIG(ending) == SIGPIPE)) {
            cli_error("the sweep was ended: %s", strsignal(WTERMSIG(ending)));
            return false;
        }
        if (!progress->in_entry) {
            return WEXITSTATUS(ending) == 0;
        }
        report_death(request, ending, progress);
    }
}

int check_sweep_and_sum_up(const check_request *request) {
    check_progress *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        return cli_exit_code(qm_out_of_memory());
    }
    const bool finished = supervise(request, shared);
    const check_progress totals = *shared;
    munmap(shared, sizeof *shared);
    if (!finished) {
        return CLI_EXIT_FAILURE;
    }
    if (totals.passed + totals.failed + totals.skipped == 0) {
        return CHECK_NO_CASES;
    }
    printf("%zu passed, %zu failed, %zu skipped\n", totals.passed, totals.failed, totals.skipped);
    return totals.failed == 0 ? 0 : CLI_EXIT_FAILURE;
}
