/* Making a generator from its options. */
#include "model/generate/generator.h"

#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_SEQUENCES = 32, DEFAULT_DRAFT_MAX = 15 };

/* For the cache, and as much again for recurrent states. */
static size_t default_bytes(const qm_cache *cache) {
    const qm_device_info *device = qm_device_get_info(cache->device);
    uint64_t memory = device->memory_bytes ? device->memory_bytes : device->packing_bytes;
    if (memory == 0) {
        memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    }
    return (size_t)(memory / 4);
}

static size_t default_pages(const qm_cache *cache) {
    size_t page_bytes = 1;
    for (size_t i = 0; i < cache->pool_count; i++) {
        page_bytes += qm_pool_page_bytes(&cache->pools[i].memory);
    }
    return default_bytes(cache) / page_bytes;
}

/* A seat has a landmark and its latest state, and a snapshot for some guesses. */
static size_t seats_for_states(const qm_cache *cache) {
    const size_t seat_bytes = (2 + QM_GUESS_SNAPSHOTS) * qm_pool_page_bytes(&cache->states.pool);
    return qm_max(1, default_bytes(cache) / qm_max(1, seat_bytes));
}

static qm_status make_context(qm_generator *g, qm_model *model, const qm_generator_options *given) {
    qm_context_options options;
    QM_TRY(qm_read_sized(&options, sizeof options, given->context, "qm_context_options"));
    options.size = sizeof options;
    options.sequences = options.sequences ? options.sequences : DEFAULT_SEQUENCES;
    QM_TRY(qm_context_create(model, &options, &g->context));

    const uint32_t capacity = g->context->options.capacity;
    if (given->cache_tokens != 0 && given->cache_tokens < capacity) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a cache of %llu tokens cannot hold a context of %u",
                       (unsigned long long)given->cache_tokens, capacity);
    }
    const size_t pages = given->cache_tokens ? given->cache_tokens / QM_PAGE_SIZE
                                             : default_pages(&g->context->cache);
    g->most_pages = qm_max(pages, qm_div_up(capacity, QM_PAGE_SIZE));
    g->seat_count = qm_min(options.sequences, seats_for_states(&g->context->cache));
    g->most_admitted = g->seat_count;
    return QM_OK;
}

static qm_status make_lists(qm_generator *g) {
    const size_t seats = g->seat_count;
    g->seats = calloc(seats, sizeof *g->seats);
    g->turns = calloc(seats, sizeof *g->turns);
    g->drafts = calloc(seats, sizeof(qm_draft *));
    g->inputs = calloc(seats, sizeof *g->inputs);
    g->speculation.questions = calloc(seats, sizeof *g->speculation.questions);
    const bool made = g->seats && g->turns && g->drafts && g->inputs && g->speculation.questions;
    return made ? QM_OK : qm_out_of_memory();
}

static qm_status make_drafters(qm_generator *g, qm_model *model,
                               const qm_generator_options *options) {
    if (options->draft_max < QM_NO_DRAFTS || options->draft_max > QM_MOST_DRAFTS) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a draft has at most %d tokens, not %d", QM_MOST_DRAFTS,
                       options->draft_max);
    }
    if (options->draft_max > 0) {
        g->draft_max = (size_t)options->draft_max;
    } else if (options->draft_max == 0 &&
               (options->draft_model || qm_device_get_info(g->context->cache.device)->same_bits)) {
        g->draft_max = DEFAULT_DRAFT_MAX;
    }
    qm_speculation *s = &g->speculation;
    s->drafters[s->drafter_count++] = qm_lookup_drafter();
    if (options->draft_model != NULL) {
        QM_TRY(qm_model_drafter_create(options, g->tokenizer, &g->context->options,
                                       &s->drafters[s->drafter_count]));
        s->drafter_count++;
    } else if (model->head != NULL && g->draft_max > 0) {
        QM_TRY(qm_pass_use_hidden(&g->context->runner, g->context->options.batch));
        QM_TRY(qm_head_drafter_create(model->head, &g->context->options, &g->observer));
        s->drafters[s->drafter_count++] = g->observer;
    }
    return QM_OK;
}

static qm_status create(qm_generator *g, qm_model *model, const qm_generator_options *given) {
    qm_generator_options options;
    QM_TRY(qm_read_sized(&options, sizeof options, given, "qm_generator_options"));
    QM_TRY(make_context(g, model, &options));
    QM_TRY(make_lists(g));
    return make_drafters(g, model, &options);
}

qm_status qm_generator_create(qm_model *model, const qm_tokenizer *tokenizer,
                              const qm_generator_options *options, qm_generator **generator) {
    QM_TRY(qm_check_pointer(model, "model"));
    QM_TRY(qm_check_pointer(tokenizer, "tokenizer"));
    QM_TRY(qm_check_pointer(generator, "generator"));
    qm_generator *made = calloc(1, sizeof *made);
    QM_TRY(made ? QM_OK : qm_out_of_memory());
    made->tokenizer = tokenizer;
    made->vocab_size = qm_model_get_info(model)->vocab_size;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->changed, NULL);
    const qm_status status = create(made, model, options);
    if (status != QM_OK) {
        qm_generator_release(made);
        return status;
    }
    *generator = made;
    return QM_OK;
}

void qm_generator_release(qm_generator *generator) {
    if (generator == NULL) {
        return;
    }
    for (size_t i = 0; i < generator->speculation.drafter_count; i++) {
        qm_drafter *drafter = generator->speculation.drafters[i];
        if (drafter->release != NULL) {
            drafter->release(drafter);
        }
    }
    qm_context_release(generator->context);
    free(generator->speculation.questions);
    free(generator->seats);
    free(generator->turns);
    free(generator->drafts);
    free(generator->inputs);
    free(generator->logits);
    free(generator->hidden);
    pthread_cond_destroy(&generator->changed);
    pthread_mutex_destroy(&generator->lock);
    free(generator);
}
