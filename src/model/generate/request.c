/* Requests, and the threads that wait for them. */
#include "model/generate/generator.h"

#include <stdlib.h>

static void free_request(qm_request *request) {
    qm_reply_release(&request->reply);
    qm_piece_list_clear(&request->unread);
    free(request->given);
    free(request);
}

qm_status qm_request_start(qm_generator *generator, const qm_request_options *options,
                           qm_request **request) {
    QM_TRY(qm_check_pointer(generator, "generator"));
    QM_TRY(qm_check_pointer(request, "request"));
    qm_request *made = calloc(1, sizeof *made);
    QM_TRY(made ? QM_OK : qm_out_of_memory());
    made->generator = generator;
    made->reply.tokenizer = generator->tokenizer;
    made->reply.vocab_size = generator->vocab_size;
    made->reply.capacity = generator->context->options.capacity;
    const qm_status status = qm_reply_init(&made->reply, options);
    if (status != QM_OK) {
        free_request(made);
        return status;
    }
    made->state = made->reply.state;

    pthread_mutex_lock(&generator->lock);
    qm_request **end = &generator->requests;
    while (*end != NULL) {
        end = &(*end)->next;
    }
    *request = *end = made;
    pthread_mutex_unlock(&generator->lock);
    return QM_OK;
}

/* Its seat becomes idle, and keeps its tokens. */
static void retire(qm_request *request) {
    qm_generator *g = request->generator;
    g->most_admitted = g->seat_count;
    if (request->seat != NULL) {
        request->seat->owner = NULL;
        request->seat = NULL;
    }
}

static void remove_request(qm_request *request) {
    qm_request **link = &request->generator->requests;
    while (*link != request) {
        link = &(*link)->next;
    }
    *link = request->next;
    retire(request);
    free_request(request);
}

void qm_request_cancel(qm_request *request) {
    if (request != NULL) {
        pthread_mutex_lock(&request->generator->lock);
        request->cancelled = true;
        pthread_cond_broadcast(&request->generator->changed);
        pthread_mutex_unlock(&request->generator->lock);
    }
}

static bool leads_here(const qm_generator *g) {
    return g->has_leader && pthread_equal(g->leader, pthread_self());
}

/* A request with a mask waits for the running pass to end, since the caller may then free what the
 * mask uses. Any other that is in the pass is left for the leader to free. */
void qm_request_release(qm_request *request) {
    if (request == NULL) {
        return;
    }
    qm_generator *g = request->generator;
    pthread_mutex_lock(&g->lock);
    request->cancelled = true;
    while (request->admitted && request->reply.options.mask != NULL && !leads_here(g)) {
        pthread_cond_wait(&g->changed, &g->lock);
    }
    if (request->admitted) {
        request->released = true;
    } else {
        remove_request(request);
    }
    pthread_mutex_unlock(&g->lock);
}

/* A request fails with its pass only if it was alone, and had all the memory. Until then, the pass
 * is tried again with less beside it. */
static void recover(qm_generator *g, qm_status status) {
    size_t admitted = 0;
    for (const qm_request *request = g->requests; request != NULL; request = request->next) {
        admitted += request->admitted;
    }
    if (status == QM_ERR_MEMORY && qm_generator_evict(g)) {
        return;
    }
    if (admitted > 1) {
        g->most_admitted = admitted - 1;
    } else {
        qm_request_set_outcome(g->turns[0].request, status);
    }
}

static void publish(qm_request *request) {
    request->admitted = false;
    request->status = request->outcome;
    request->state = request->reply.state;
    qm_piece_list_join(&request->unread, &request->reply.pieces);
    if (request->released) {
        remove_request(request);
    } else if (request->status != QM_OK || request->state.finish != QM_FINISH_NONE) {
        retire(request);
    }
}

static void lead_pass(qm_generator *g) {
    g->has_leader = true;
    g->leader = pthread_self();
    qm_generator_schedule(g);
    pthread_mutex_unlock(&g->lock);
    const qm_status status = qm_generator_run_pass(g);
    pthread_mutex_lock(&g->lock);
    if (status != QM_OK) {
        recover(g, status);
    }
    for (qm_request *request = g->requests, *next = NULL; request != NULL; request = next) {
        next = request->next;
        if (request->admitted) {
            publish(request);
        }
    }
    g->passes++;
    g->has_leader = false;
    pthread_cond_broadcast(&g->changed);
}

static bool has_news(const qm_request *request) {
    return request->unread.count > 0 || request->status != QM_OK ||
           request->state.finish != QM_FINISH_NONE || request->cancelled;
}

static qm_status take_piece(qm_request *request, qm_piece *piece) {
    qm_generator *g = request->generator;
    if (leads_here(g)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a mask cannot wait for a request of its own generator");
    }
    for (const uint64_t seen = g->passes; !has_news(request) && g->passes == seen;) {
        if (g->has_leader) {
            pthread_cond_wait(&g->changed, &g->lock);
        } else {
            lead_pass(g);
        }
    }
    const bool has_ended = request->state.finish != QM_FINISH_NONE && request->unread.count == 0;
    if (request->cancelled && !has_ended) {
        *piece = request->state;
        piece->finish = QM_FINISH_CANCELLED;
        piece->generated = request->given ? request->given->piece.generated : 0;
        return QM_OK;
    }
    if (request->unread.count > 0) {
        free(request->given);
        request->given = qm_piece_list_take(&request->unread);
        *piece = request->given->piece;
        return QM_OK;
    }
    *piece = request->state;
    return request->status == QM_OK ? QM_OK : qm_fail(request->status, "%s", request->error);
}

qm_status qm_request_next(qm_request *request, qm_piece *piece) {
    QM_TRY(qm_check_pointer(request, "request"));
    qm_piece taken = {0};
    /* Checks piece->size first, so that a bad one loses no piece. */
    QM_TRY(qm_write_sized(piece, &taken, sizeof taken, "qm_piece"));
    pthread_mutex_lock(&request->generator->lock);
    const qm_status status = take_piece(request, &taken);
    pthread_mutex_unlock(&request->generator->lock);
    return status == QM_OK ? qm_write_sized(piece, &taken, sizeof taken, "qm_piece") : status;
}
