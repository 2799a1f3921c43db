#include "plan/execute.h"

#include "stage/grid.h"

qm_status qm_step_fail(const qm_step *step, qm_status status) {
    const char *name = qm_op_name((qm_op_kind)step->op.kind);
    if (step->label[0] != '\0') {
        return qm_fail(status, "%s '%s': %s", name ? name : "op", step->label, qm_last_error());
    }
    return qm_fail(status, "%s: %s", name ? name : "op", qm_last_error());
}

void qm_step_count_launch(const qm_step *step) {
    atomic_fetch_add_explicit(&step->kernel->launches, 1, memory_order_relaxed);
    if (step->fallback != NULL) {
        atomic_fetch_add_explicit(&step->kernel->fallbacks, 1, memory_order_relaxed);
    }
}

static const qm_step *head_of(const qm_execution *e) {
    return &e->routine.steps[e->first_step];
}

static qm_status name_failure(const qm_execution *e, qm_status status) {
    return status == QM_OK ? QM_OK : qm_step_fail(head_of(e), status);
}

static qm_launch launch_of(const qm_step *step, const qm_region *regions) {
    return (qm_launch){qm_op_bind(&step->op, regions), step->kernel->code, &step->tiling};
}

static qm_timing *timing_of(const qm_execution *e, uint32_t worker, size_t step) {
    return &e->routine.timings[worker * (e->routine.count + 1) + step];
}

static void begin_timings(const qm_execution *e, qm_team *team) {
    const uint64_t now = qm_platform_nanoseconds();
    for (uint32_t i = 0; i < team->size; i++) {
        *timing_of(e, i, 0) = (qm_timing){.begin = now};
        __builtin_memset(team->workers[i].spent, 0, sizeof team->workers[i].spent);
    }
}

/* About amount * part / whole, where that product could overflow. */
static uint64_t portion(uint64_t amount, uint64_t part, uint64_t whole) {
    enum { PRECISION = 1 << 16 };
    return part == whole ? amount : amount * (part * PRECISION / whole) / PRECISION;
}

/* The tiles of a group's ops are mingled. Its time, and each worker's wait, are divided among the
 * ops in proportion to the time that the team spent on each. */
static void record_timings(const qm_execution *e, qm_team *team) {
    const uint64_t begin = timing_of(e, 0, e->first_step)->begin;
    const uint64_t duration = qm_platform_nanoseconds() - begin;
    const size_t ops = e->group.count;
    uint64_t spent_through[QM_MOST_OPS_IN_PHASE] = {0};
    for (size_t op = 0; op < ops; op++) {
        spent_through[op] = op > 0 ? spent_through[op - 1] : 0;
        for (uint32_t i = 0; i < team->size; i++) {
            spent_through[op] += team->workers[i].spent[op];
        }
    }
    for (uint32_t i = 0; i < team->size; i++) {
        uint64_t idle = duration;
        for (size_t op = 0; op < ops; op++) {
            idle -= team->workers[i].spent[op] < idle ? team->workers[i].spent[op] : idle;
            team->workers[i].spent[op] = 0;
        }
        qm_timing *timings = timing_of(e, i, e->first_step);
        for (size_t op = 0; op < ops; op++) {
            const uint64_t end =
                begin + portion(duration, spent_through[op], spent_through[ops - 1]);
            timings[op + 1].begin = end;
            timings[op + 1].waited =
                timings[op].waited + portion(end - timings[op].begin, idle, duration);
        }
    }
}

/* Moves on to the next step and those that are fused with it. Returns false after the last. */
static bool next_group(qm_execution *e, qm_team *team) {
    qm_group *group = &e->group;
    if (e->work.timed && group->count == 0) {
        begin_timings(e, team);
    } else if (e->work.timed) {
        record_timings(e, team);
    }
    e->first_step += group->count;
    group->count = 0;
    group->phase = 0;
    group->team = team;
    for (size_t i = e->first_step; i < e->routine.count; i++) {
        const qm_step *step = &e->routine.steps[i];
        if (group->count > 0 && step->tiling.fusion == QM_FUSION_NONE) {
            break;
        }
        group->launches[group->count++] = launch_of(step, e->routine.regions);
        qm_step_count_launch(step);
    }
    return group->count > 0;
}

/* The weights of the next product, if that comes soon. */
static qm_upcoming find_upcoming(const qm_execution *e) {
    enum { MOST_STEPS_AHEAD = 12 };
    const size_t first = e->first_step + e->group.count;
    for (size_t i = first; i < qm_min(first + MOST_STEPS_AHEAD, e->routine.count); i++) {
        const qm_step *step = &e->routine.steps[i];
        const qm_schedule *schedule = step->kernel->schedule;
        if (schedule != NULL && schedule->upcoming != NULL) {
            const qm_launch launch = launch_of(step, e->routine.regions);
            return schedule->upcoming(&launch, &e->group.team->scratch);
        }
    }
    return (qm_upcoming){0};
}

static qm_status describe_phase(const qm_execution *e, qm_phase *phase) {
    const qm_step *head = head_of(e);
    if (head->op.kind == QM_OP_TASK) {
        *phase = (qm_phase){e->group.phase == 0 ? QM_PHASE_TASK : QM_PHASE_NONE, head->tiling.solo};
        return QM_OK;
    }
    if (qm_operand_elements(&head->op.out) == 0) {
        return QM_OK;
    }
    QM_TRY(head->kernel->schedule->describe(&e->group, phase));
    if (phase->kind != QM_PHASE_NONE && !phase->solo) {
        phase->upcoming = find_upcoming(e);
    }
    return QM_OK;
}

qm_status qm_execution_next(qm_work *work, qm_worker *worker, qm_phase *phase) {
    qm_execution *e = (qm_execution *)work;
    if (e->group.count > 0) {
        e->group.phase++;
        QM_TRY(name_failure(e, describe_phase(e, phase)));
    }
    while (phase->kind == QM_PHASE_NONE && next_group(e, worker->team)) {
        QM_TRY(name_failure(e, describe_phase(e, phase)));
    }
    return QM_OK;
}

static qm_status run_user_task(const qm_execution *e, qm_worker *worker) {
    const qm_step *step = head_of(e);
    if (step->op.is_grid) {
        return qm_grid_run(worker, step->task, &step->op.grid, e->routine.regions);
    }
    worker->inputs = e->group.launches[0].op.in;
    worker->output = e->group.launches[0].op.out;
    return step->task(worker, step->op.arguments);
}

qm_status qm_execution_run(qm_work *work, qm_worker *worker) {
    const qm_execution *e = (const qm_execution *)work;
    const qm_step *head = head_of(e);
    return name_failure(e, head->op.kind == QM_OP_TASK
                               ? run_user_task(e, worker)
                               : head->kernel->schedule->run(worker, &e->group));
}

void qm_execution_init(qm_execution *execution, const qm_routine *routine, const atomic_int *stop) {
    execution->work =
        (qm_work){qm_execution_next, qm_execution_run, stop, routine->timings != NULL};
    execution->routine = *routine;
    execution->first_step = 0;
    execution->group.count = 0;
}
