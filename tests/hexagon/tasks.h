/* The tasks that the tests load into the DSP. */
#ifndef QM_TESTS_HEXAGON_TASKS_H
#define QM_TESTS_HEXAGON_TASKS_H

#include <qmill/task.h>

enum { TASK_WORDS = 64 };

/* Each worker stores the team's size at its index. */
QM_API qm_status report_team(qm_worker *worker, const void *arguments);

/* Copies TASK_WORDS into VTCM, and stores what is there before the wait, and then after it. */
QM_API qm_status peek_at_copy(qm_worker *worker, const void *arguments);

/* For as many floats as the argument says: a / b, and then the root of a. */
QM_API qm_status divide_floats(qm_worker *worker, const void *arguments);

/* Worker 2 fails while the others wait for it. */
QM_API qm_status fail_alone(qm_worker *worker, const void *arguments);

/* These three never end by themselves, or not well. */
QM_API qm_status meet_forever(qm_worker *worker, const void *arguments);
QM_API qm_status spin_forever(qm_worker *worker, const void *arguments);
QM_API qm_status write_past_output(qm_worker *worker, const void *arguments);

/* In words. */
typedef struct strided_copy {
    uint32_t rows;
    uint32_t words;
    uint32_t stride;
} strided_copy;

/* Copies rows of the input, whose words count up, and gives how many arrived right. */
QM_API qm_status count_copied_words(qm_worker *worker, const void *arguments);

#endif
