#include "mask.h"

#include "cell_order.h"

#include <stdlib.h>
#include <string.h>

typedef enum sight { HIDDEN, SEEN, BIASED } sight;

/* The sequence in hand. Its latest token sees the list from `first` up to `end`. */
typedef struct sequence {
    size_t stream_start;
    int32_t *list;
    uint32_t origin; /* the place of the list's first entry */
    size_t first;
    size_t end;
} sequence;

static size_t cell_count(const mask_reader *reader) {
    return (size_t)reader->keys->ne[1];
}

static size_t all_tokens(const mask_reader *reader) {
    return reader->tokens * (size_t)reader->keys->ne[3];
}

size_t mask_list_length(const mask_reader *reader) {
    return QM_PAGE_SIZE + cell_count(reader) + reader->tokens;
}

static const uint8_t *row_of(const mask_reader *reader, size_t stream, size_t token) {
    const host_tensor *mask = reader->mask;
    return mask ? (const uint8_t *)mask->data + token * mask->nb[1] +
                      stream % (size_t)mask->ne[3] * mask->nb[3]
                : NULL;
}

static sight sight_of(const mask_reader *reader, const uint8_t *row, size_t cell) {
    if (row == NULL) {
        return SEEN;
    }
    const bool is_half = reader->mask->nb[0] == sizeof(uint16_t);
    const uint32_t bits = is_half ? ((const uint16_t *)row)[cell] : ((const uint32_t *)row)[cell];
    const uint32_t minus_infinity = is_half ? 0xFC00 : 0xFF800000;
    if (bits == 0) {
        return SEEN;
    }
    return bits == minus_infinity ? HIDDEN : BIASED;
}

static uint64_t tag_of(const mask_reader *reader, size_t slot) {
    const host_tensor *keys = reader->keys;
    const size_t bytes = (size_t)(keys->ne[0] / ggml.blck_size(keys->type)) * keys->nb[0];
    return cell_tag((const uint8_t *)keys->data + slot * keys->nb[1], bytes);
}

/* While a sequence is put in order, a cell is its place, then a flag, and then its index. */
enum { PLACE_SHIFT = 32 };
static const uint64_t is_unknown = (uint64_t)1 << 31;
static const uint32_t first_new_place = (uint32_t)1 << 31;

/* The cells that this graph will write still hold stale keys, which cannot be looked up. They come
 * last, in the order of their tokens. */
static void mark_new_cells(const mask_reader *reader, size_t stream_start) {
    memset(reader->cells, 0, cell_count(reader) * sizeof *reader->cells);
    const host_tensor *slots = reader->store->src[1];
    const size_t skipped =
        (size_t)((uint8_t *)reader->keys->data - (uint8_t *)reader->store->data) /
            reader->keys->nb[1] +
        stream_start;
    for (int64_t token = 0; token < slots->ne[0]; token++) {
        const size_t cell = (size_t)((const int64_t *)slots->data)[token] - skipped;
        if (cell < cell_count(reader)) {
            reader->cells[cell] = first_new_place + (uint64_t)token;
        }
    }
}

static int compare_cells(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Lists the cells that a row sees, in order, and returns their count. One that is not remembered,
 * as after a shift or from a file, follows the cell that lies before it. */
static size_t order_cells(const mask_reader *reader, const uint8_t *row, size_t stream_start) {
    if (reader->store != NULL) {
        mark_new_cells(reader, stream_start);
    }
    uint64_t *cells = reader->cells;
    size_t count = 0;
    bool is_sorted = true;
    uint32_t place = 0;
    for (size_t cell = 0; cell < cell_count(reader); cell++) {
        const sight seen = sight_of(reader, row, cell);
        if (seen == BIASED) {
            return 0;
        }
        if (seen == HIDDEN) {
            continue;
        }
        uint64_t order = 0;
        if (reader->store != NULL && cells[cell] != 0) {
            order = cells[cell] << PLACE_SHIFT;
        } else if (reader->store != NULL) {
            const bool is_known = recall_cell(tag_of(reader, stream_start + cell), &place);
            order = (uint64_t)place << PLACE_SHIFT | (is_known ? 0 : is_unknown);
        }
        cells[count] = order | cell;
        is_sorted &= count == 0 || cells[count - 1] < cells[count];
        count++;
    }
    if (!is_sorted) {
        qsort(cells, count, sizeof *cells, compare_cells);
    }
    return count;
}

static bool start_sequence(const mask_reader *reader, const uint8_t *row, sequence *s) {
    const size_t count = order_cells(reader, row, s->stream_start);
    if (count == 0) {
        return false;
    }
    const uint32_t first_place = (uint32_t)(reader->cells[0] >> PLACE_SHIFT);
    const uint32_t start = first_place < first_new_place ? first_place : 0;
    s->first = start % QM_PAGE_SIZE;
    s->origin = start - (uint32_t)s->first;
    s->end = s->first + count;
    for (size_t i = 0; i < count; i++) {
        const size_t slot = s->stream_start + reader->cells[i] % is_unknown;
        s->list[s->first + i] = (int32_t)slot;
        if (reader->cells[i] & is_unknown) {
            remember_cell(tag_of(reader, slot), start + (uint32_t)i);
        }
    }
    return true;
}

/* The next token of a sequence sees at most one new cell, and may lose sight of the oldest ones. */
static bool continue_sequence(const mask_reader *reader, const uint8_t *before, const uint8_t *row,
                              sequence *s) {
    enum { BLOCK = 64 };
    size_t lost = 0;
    size_t gained = 0;
    for (size_t first = 0; row != NULL && first < cell_count(reader); first += BLOCK) {
        const size_t end = qm_min(first + BLOCK, cell_count(reader));
        const size_t width = reader->mask->nb[0];
        if (memcmp(before + first * width, row + first * width, (end - first) * width) == 0) {
            continue;
        }
        for (size_t cell = first; cell < end; cell++) {
            const sight seen = sight_of(reader, row, cell);
            if (seen == sight_of(reader, before, cell)) {
                continue;
            }
            if (seen == BIASED || (seen == SEEN && gained++ > 0)) {
                return false;
            }
            lost += seen == HIDDEN;
            if (seen == SEEN) {
                s->list[s->end] = (int32_t)(s->stream_start + cell);
            }
        }
    }
    bool continues = s->first + lost < s->end;
    for (size_t i = s->first; continues && i < s->first + lost; i++) {
        continues = sight_of(reader, row, (size_t)s->list[i] - s->stream_start) == HIDDEN;
    }
    s->first += lost;
    s->end += gained;
    return continues;
}

static size_t read_streams(const mask_reader *reader) {
    const size_t total = all_tokens(reader);
    size_t count = 0;
    sequence s = {0};
    for (size_t i = 0; i < total; i++) {
        const size_t stream = i / reader->tokens;
        const size_t token = i % reader->tokens;
        const uint8_t *row = row_of(reader, stream, token);
        if (token == 0 || !continue_sequence(reader, row_of(reader, stream, token - 1), row, &s)) {
            s.stream_start = stream * reader->stream_slots;
            s.list = reader->lists +
                     qm_min(count++, reader->most_sequences - 1) * mask_list_length(reader);
            if (!start_sequence(reader, row, &s)) {
                return 0;
            }
        }
        reader->positions[LAST_POSITIONS * total + i] = (int32_t)s.end - 1;
        reader->positions[FIRST_POSITIONS * total + i] = (int32_t)s.first;
        reader->positions[SEQUENCES * total + i] = (int32_t)count - 1;
        reader->places[i] = s.origin + (uint32_t)s.end - 1;
    }
    return count;
}

size_t mask_read(const mask_reader *reader) {
    lock_cell_order();
    const size_t count = read_streams(reader);
    unlock_cell_order();
    return count;
}

void mask_remember(const mask_reader *reader) {
    const size_t total = reader->store ? all_tokens(reader) : 0;
    lock_cell_order();
    for (size_t i = 0; i < total; i++) {
        const int32_t *list = reader->lists + (size_t)reader->positions[SEQUENCES * total + i] *
                                                  mask_list_length(reader);
        const int32_t slot = list[reader->positions[LAST_POSITIONS * total + i]];
        remember_cell(tag_of(reader, (size_t)slot), reader->places[i]);
    }
    unlock_cell_order();
}
