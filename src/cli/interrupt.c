#include "cli/interrupt.h"

#include "cli/console.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_bool interrupted;
static atomic_bool has_wait_limit;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    atomic_store(&interrupted, true);
    if (atomic_load(&has_wait_limit)) {
        alarm(1);
    }
}

static void end_if_unnoticed(int signal_number) {
    (void)signal_number;
    if (atomic_load(&interrupted)) {
        _exit(CLI_EXIT_INTERRUPTED);
    }
}

void cli_catch_interrupts(void) {
    const struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
}

void cli_limit_interrupt_wait(void) {
    const struct sigaction action = {.sa_handler = end_if_unnoticed, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    atomic_store(&has_wait_limit, true);
}

void cli_catch_termination(void) {
    cli_catch_interrupts();
    const struct sigaction action = {.sa_handler = note_interrupt};
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) { /* under nohup, the work is to go on */
        sigaction(SIGHUP, &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
}

bool cli_take_interrupt(void) {
    return atomic_exchange(&interrupted, false);
}
