/* A command list for a device that runs one command at a time, with a role of leader that takes it
 * through the commands.
 *
 * A thread that waits for a command takes the role if it is free. So a synchronous call costs no
 * hand-over, and a CPU's team, whose worker 0 is the leader, has no more threads than cores.
 * Commands that nobody waits for are led by a background thread. */
#ifndef QM_RUNTIME_SERIAL_LIST_H
#define QM_RUNTIME_SERIAL_LIST_H

#include "runtime/queue.h"
#include "team/signal.h"

/* Runs an op or a program to its end. */
typedef qm_status (*qm_run_command_fn)(void *list, const qm_command *command);

/* The first member of a back end's list. Fields are grouped into cache lines by who writes them. */
typedef struct qm_serial_list { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    qm_queue *queue;
    qm_run_command_fn run;
    qm_thread *background;

    _Alignas(QM_CACHE_LINE) atomic_uint_fast64_t appended;
    qm_signal work_waiting;
    atomic_bool closing;

    _Alignas(QM_CACHE_LINE) atomic_bool led;
    atomic_uint_fast64_t finished;
    atomic_uint_fast64_t wanted; /* the first command that anyone sleeps for */

    _Alignas(QM_CACHE_LINE) qm_signal progress;
} qm_serial_list;

qm_status qm_serial_list_start(qm_serial_list *list, qm_queue *queue, qm_run_command_fn run);
void qm_serial_list_stop(qm_serial_list *list);

/* These three serve in a qm_backend. */
void qm_serial_list_append(void *list, uint64_t number, bool awaited);
uint64_t qm_serial_list_finished(void *list);
void qm_serial_list_wait(void *list, uint64_t number);

#endif
