/* Turns ggml's mask into what qmill's attention takes: for each sequence a list of slots, and for
 * each token a range of one list. A cell's index in its list is its place in the sequence, less a
 * multiple of a chunk. So a token's keys fall into the same chunks wherever they lie, and in any
 * batch. */
#ifndef QM_GGML_MASK_H
#define QM_GGML_MASK_H

#include "plugin.h"

enum { LAST_POSITIONS, FIRST_POSITIONS, SEQUENCES, POSITION_ROWS };

typedef struct mask_reader {
    /* The keys are [size, cells, heads, streams], and slots are numbered through the streams. */
    const host_tensor *keys;
    size_t stream_slots;
    size_t tokens;           /* in each stream */
    const host_tensor *mask; /* F16 or F32; without it, each token sees all cells */

    /* Optional: the SET_ROWS node that stores the tokens' keys. Without it, cells go by their
     * slots. */
    const host_tensor *store;

    /* The result. There is room for `most_sequences` lists, and further ones overwrite the last. */
    int32_t *positions; /* [all tokens, POSITION_ROWS] */
    int32_t *lists;
    size_t most_sequences;

    /* Room: an item for each token, and for each cell. */
    uint32_t *places;
    uint64_t *cells;
} mask_reader;

/* The length of a list. */
size_t mask_list_length(const mask_reader *reader);

/* Returns the number of sequences. It is 0 for a mask with a value other than zero and minus
 * infinity, or with a token that sees nothing. */
size_t mask_read(const mask_reader *reader);

/* After the run, remembers the places of the new cells. */
void mask_remember(const mask_reader *reader);

#endif
