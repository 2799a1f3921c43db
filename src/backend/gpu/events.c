/* The device's pool of driver events. It grows to the most that were in flight at once. */
#include "backend/gpu/list.h"

#include <stdlib.h>

qm_status qm_gpu_event_take(qm_gpu *gpu, bool timed, qm_gpu_event **event) {
    pthread_mutex_lock(&gpu->event_lock);
    qm_gpu_event *taken = gpu->free_events[timed];
    if (taken != NULL) {
        gpu->free_events[timed] = taken->next;
    }
    pthread_mutex_unlock(&gpu->event_lock);
    if (taken == NULL) {
        taken = malloc(sizeof *taken);
        if (taken == NULL) {
            return qm_out_of_memory();
        }
        const qm_status status = gpu->driver->event_create(gpu->context, timed, &taken->handle);
        if (status != QM_OK) {
            free(taken);
            return status;
        }
    }
    *taken = (qm_gpu_event){.handle = taken->handle, .timed = timed, .references = 1};
    *event = taken;
    return QM_OK;
}

void qm_gpu_event_hold(qm_gpu *gpu, qm_gpu_event *event) {
    pthread_mutex_lock(&gpu->event_lock);
    event->references++;
    pthread_mutex_unlock(&gpu->event_lock);
}

void qm_gpu_event_drop(qm_gpu *gpu, qm_gpu_event *event) {
    if (event == NULL) {
        return;
    }
    pthread_mutex_lock(&gpu->event_lock);
    if (--event->references == 0) {
        event->next = gpu->free_events[event->timed];
        gpu->free_events[event->timed] = event;
    }
    pthread_mutex_unlock(&gpu->event_lock);
}

void qm_gpu_free_events(qm_gpu *gpu) {
    for (size_t timed = 0; timed < QM_COUNT(gpu->free_events); timed++) {
        while (gpu->free_events[timed] != NULL) {
            qm_gpu_event *event = gpu->free_events[timed];
            gpu->free_events[timed] = event->next;
            gpu->driver->event_destroy(gpu->context, event->handle);
            free(event);
        }
    }
}

/* A command with no event of its own ends with the one before it. */
qm_gpu_event *qm_gpu_event_after(qm_gpu_list *list, uint64_t number) {
    qm_gpu_event *event = NULL;
    pthread_mutex_lock(&list->gpu->event_lock);
    for (; event == NULL && number > atomic_load(&list->completed); number--) {
        event = qm_gpu_flight_of(list, number)->done;
    }
    if (event != NULL) {
        event->references++;
    }
    pthread_mutex_unlock(&list->gpu->event_lock);
    return event;
}
