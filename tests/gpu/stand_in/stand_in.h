/* One library that stands in for CUDA, HIP and Level Zero and for their compilers. It counts calls,
 * and notes the first breach of a rule that the vendor documents.
 *
 * Work runs as late as the API allows, so a wait that is missing shows. Of the kernels it knows
 * only `add`. The others do nothing, as wrong kernels might. */
#ifndef QM_TESTS_GPU_STAND_IN_H
#define QM_TESTS_GPU_STAND_IN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STAND_IN_DEVICES = 2, STAND_IN_MEMORY = 64 << 20, STAND_IN_LAUNCH_NANOSECONDS = 1000000 };

typedef enum stand_in_defect { STAND_IN_SOUND, STAND_IN_REFUSES, STAND_IN_SPOILS } stand_in_defect;

typedef struct stand_in_state {
    /* For a test to set. */
    uint32_t hardware_queues;
    int capability; /* CUDA's, such as 86 */
    size_t largest_buffer;
    const void *file_page; /* that Level Zero must not copy from */
    bool refuses_launches;
    stand_in_defect graphs;
    stand_in_defect early_launches;
    bool lost;
    bool compiler_fails;
    bool yields; /* within calls, to give other threads the chance to break a rule */

    /* For a test to read. */
    size_t queues_made; /* streams, or command lists */
    size_t events_made;
    size_t compilations;
    size_t launches; /* calls, which a graph's replay needs none of */
    size_t graph_launches;
    size_t early_launch_count;
    char target[32]; /* of the latest compilation */
    size_t live_objects;
    const char *breach;
} stand_in_state;

extern stand_in_state stand_in;

/* Forgets all objects and counts. */
void stand_in_reset(void);

/* Whether this thread has the context and the device that it started with. */
bool stand_in_thread_is_untouched(void);

#endif
