/* Which requests take part in a pass, with which seats, and how much of its prompt each reads. */
#include "model/generate/generator.h"

enum {
    MOST_UNREAD = 16, /* a request whose reader is this many pieces behind pauses */

    /* The fewest tokens of prompts that a pass has room for. With fewer, each would cost more. */
    LEAST_PIECE_ALONE = 64,
    LEAST_PIECE_IN_COMPANY = 16,
};

/* How long the prompts in a pass may take. Alone, it is the wait for a cancellation. */
#define SECONDS_ALONE 0.5
#define SECONDS_IN_COMPANY 0.1

static uint32_t index_of(const qm_generator *g, const qm_seat *seat) {
    return (uint32_t)(seat - g->seats);
}

static const qm_sequence *sequence_of(const qm_generator *g, const qm_seat *seat) {
    return &g->context->sequences[index_of(g, seat)];
}

static size_t tokens_to_read(const qm_generator *g, const qm_request *request) {
    const size_t cached = request->seat ? sequence_of(g, request->seat)->length : 0;
    return request->reply.tokens.count - cached;
}

static size_t pages_for(const qm_generator *g, size_t tokens) {
    return qm_div_up(qm_min(tokens + g->draft_max, g->context->options.capacity), QM_PAGE_SIZE);
}

/* A request that has lost its seat asks for another only once its reader has caught up. */
static bool can_run(const qm_request *request) {
    return request->status == QM_OK && request->state.finish == QM_FINISH_NONE &&
           !request->cancelled && request->unread.count < (request->seat ? MOST_UNREAD : 1);
}

/* Those that have seats come first, so that little is computed twice; then the oldest. Pages are
 * counted as if none were shared. The budget always holds one request. */
static void admit(qm_generator *g) {
    size_t count = 0;
    size_t pages = 0;
    for (int with_seats = 1; with_seats >= 0; with_seats--) {
        for (qm_request *request = g->requests; request != NULL; request = request->next) {
            if (!can_run(request) || (request->seat != NULL) != with_seats) {
                continue;
            }
            pages += pages_for(g, request->reply.tokens.count);
            if (pages > g->most_pages || ++count > g->most_admitted) {
                return;
            }
            request->admitted = true;
        }
    }
}

/* Seats are given up in this order. */
typedef enum seat_claim { EMPTY, IDLE, OWNED } seat_claim;

static seat_claim claim_on(const qm_generator *g, const qm_seat *seat) {
    if (seat->owner != NULL) {
        return OWNED;
    }
    return sequence_of(g, seat)->length > 0 ? IDLE : EMPTY;
}

/* Of those with the weakest claim from `least_claim` up, the one that has been unused longest. It
 * is never that of an admitted request. */
static qm_seat *least_needed_seat(qm_generator *g, seat_claim least_claim) {
    qm_seat *least = NULL;
    for (qm_seat *seat = g->seats; seat < g->seats + g->seat_count; seat++) {
        const seat_claim claim = claim_on(g, seat);
        if (claim < least_claim || (seat->owner && seat->owner->admitted)) {
            continue;
        }
        if (least == NULL || claim < claim_on(g, least) ||
            (claim == claim_on(g, least) && seat->last_pass < least->last_pass)) {
            least = seat;
        }
    }
    return least;
}

static void give_seat(qm_seat *seat, qm_request *request) {
    if (seat->owner != NULL) {
        seat->owner->seat = NULL;
    }
    seat->owner = request;
    if (request != NULL) {
        request->seat = seat;
        seat->prompt_count = request->reply.options.prompt_count;
    }
}

bool qm_generator_evict(qm_generator *g) {
    qm_seat *seat = least_needed_seat(g, IDLE);
    if (seat == NULL) {
        return false;
    }
    give_seat(seat, NULL);
    qm_context_truncate_sequence(g->context, index_of(g, seat), 0);
    for (size_t i = 0; i < g->speculation.drafter_count; i++) {
        qm_drafter *drafter = g->speculation.drafters[i];
        if (drafter->forget != NULL) {
            drafter->forget(drafter, index_of(g, seat));
        }
    }
    return true;
}

/* Never the last token, whose logits are needed. */
static size_t shared_start(const qm_sequence *sequence, const qm_tokens *tokens) {
    const size_t most = qm_min(sequence->length, tokens->count - 1);
    size_t length = 0;
    while (length < most && sequence->tokens[length] == tokens->ids[length]) {
        length++;
    }
    return length;
}

/* Gives a request a seat with the longest start of its tokens that any has. An idle seat is taken
 * over if the request goes on from that seat's whole prompt, as a chat's next turn does. Otherwise
 * it may be another conversation's, so it is forked. */
static void reuse_cache(qm_generator *g, qm_request *request) {
    qm_reply *reply = &request->reply;
    const size_t own = reply->tokens.count - tokens_to_read(g, request);
    size_t longest = own;
    qm_seat *source = request->seat;
    for (qm_seat *seat = g->seats; seat < g->seats + g->seat_count; seat++) {
        const size_t shared = shared_start(sequence_of(g, seat), &reply->tokens);
        const size_t length = qm_cache_kept_length(&g->context->cache, index_of(g, seat),
                                                   qm_min(shared, sequence_of(g, seat)->cached));
        if (length > longest) {
            longest = length;
            source = seat;
        }
    }
    if (request->seat == NULL) {
        const bool goes_on =
            source && !source->owner &&
            shared_start(sequence_of(g, source), &reply->tokens) + 1 >= source->prompt_count;
        give_seat(goes_on ? source : least_needed_seat(g, EMPTY), request);
    }
    const uint32_t index = index_of(g, request->seat);
    if (source == NULL || qm_context_fork(g->context, index_of(g, source), index) != QM_OK) {
        longest = own;
    }
    qm_context_truncate_sequence(g->context, index, longest);
    if (longest > reply->state.prompt_read && reply->state.generated == 0) {
        reply->state.prompt_reused += (uint32_t)longest - reply->state.prompt_read;
    }
}

/* Returns its number of tokens. */
static size_t add_turn(qm_generator *g, qm_request *request, size_t most) {
    const size_t first = sequence_of(g, request->seat)->length;
    const size_t count = qm_min(most, tokens_to_read(g, request));
    g->turns[g->turn_count++] =
        (qm_turn){request, index_of(g, request->seat), first, first + count};
    request->seat->last_pass = g->passes + 1;
    return count;
}

static bool has_turn(const qm_generator *g, const qm_request *request) {
    return request->seat != NULL && request->seat->last_pass > g->passes;
}

/* The shortest goes first. So of prompts that start alike, the others wait and then share. */
static qm_request *next_reader(const qm_generator *g) {
    qm_request *next = NULL;
    for (qm_request *request = g->requests; request != NULL; request = request->next) {
        if (request->admitted && !has_turn(g, request) &&
            (next == NULL || tokens_to_read(g, request) < tokens_to_read(g, next))) {
            next = request;
        }
    }
    return next;
}

static size_t room_for_prompts(const qm_generator *g) {
    const bool alone = g->turn_count == 0;
    const double seconds = alone ? SECONDS_ALONE : SECONDS_IN_COMPANY;
    const size_t least = alone ? LEAST_PIECE_ALONE : LEAST_PIECE_IN_COMPANY;
    const size_t tokens =
        g->prompt_token_seconds > 0 ? (size_t)(seconds / g->prompt_token_seconds) : 0;
    return qm_min(qm_max(least, qm_round_down(tokens, least)), g->context->options.batch);
}

static size_t pages_in_use(const qm_cache *cache) {
    size_t most = 0;
    for (const qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        most = qm_max(most, pool->memory.pages - pool->memory.free_pages);
    }
    return most;
}

/* A turn's first page counts too, since it is copied if it is shared. */
static void make_room(qm_generator *g) {
    size_t wanted = 0;
    for (const qm_turn *turn = g->turns; turn < g->turns + g->turn_count; turn++) {
        wanted += pages_for(g, turn->end) - turn->first / QM_PAGE_SIZE;
    }
    while (pages_in_use(&g->context->cache) + wanted > g->most_pages && qm_generator_evict(g)) {
    }
}

void qm_generator_schedule(qm_generator *g) {
    admit(g);
    g->turn_count = 0;
    for (qm_request *request = g->requests; request != NULL; request = request->next) {
        if (request->admitted && request->seat != NULL && tokens_to_read(g, request) == 1) {
            add_turn(g, request, 1);
        }
    }
    size_t room = room_for_prompts(g);
    for (qm_request *request = NULL; room > 0 && (request = next_reader(g)) != NULL;) {
        reuse_cache(g, request);
        room -= add_turn(g, request, room);
    }
    make_room(g);
}
