/* A mutator for kernels and the DSP's programs. A size or a type in them must agree with others, so
 * changing bytes at random rarely gets past validation. This changes one everywhere at once. */
#include "base/common.h"
#include "base/random.h"

#include <ctype.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum { MOST_PIECE_BYTES = 256 };

typedef struct input {
    uint8_t *data;
    size_t size;
    size_t capacity;
    uint64_t random;
} input;

typedef struct piece {
    size_t at;
    size_t size;
    uint8_t bytes[MOST_PIECE_BYTES];
} piece;

static size_t below(input *in, size_t limit) {
    return qm_random_below(&in->random, (uint32_t)limit);
}

static piece piece_of(const void *data, size_t at, size_t size) {
    piece p = {at, qm_min(size, MOST_PIECE_BYTES)};
    memcpy(p.bytes, (const uint8_t *)data + at, p.size);
    return p;
}

static void replace(input *in, size_t at, size_t size, const piece *fresh) {
    if (in->size - size + fresh->size <= in->capacity) {
        memmove(in->data + at + fresh->size, in->data + at + size, in->size - at - size);
        memcpy(in->data + at, fresh->bytes, fresh->size);
        in->size += fresh->size - size;
    }
}

static void replace_everywhere(input *in, const piece *old, const piece *fresh) {
    for (size_t at = 0; at + old->size <= in->size; at++) {
        if (memcmp(in->data + at, old->bytes, old->size) == 0) {
            replace(in, at, old->size, fresh);
            at += fresh->size - 1;
        }
    }
}

/* From a random `mark` up to the next one, or if it is '%', to the end of the name. */
static piece find_piece(input *in, uint8_t mark) {
    size_t at = below(in, in->size);
    while (at > 0 && in->data[at] != mark) {
        at--;
    }
    size_t end = at + 1;
    while (end < in->size && (mark == '%' ? isalnum(in->data[end]) : in->data[end] != mark)) {
        end++;
    }
    return piece_of(in->data, at, end - at);
}

static void change_text(input *in) {
    static const char *const kinds[][12] = {
        {"i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "f32", "i32", "!tt.ptr<i8>"},
        {"1x", "2x", "3x", "4x", "8x", "16x", "32x", "64x", "1024x", "4096x", "65536x", "4x64x"},
    };
    const size_t choice = below(in, 4);
    if (choice < QM_COUNT(kinds)) {
        const char *old = kinds[choice][below(in, QM_COUNT(kinds[0]))];
        const char *fresh = kinds[choice][below(in, QM_COUNT(kinds[0]))];
        const piece pieces[] = {piece_of(old, 0, strlen(old)), piece_of(fresh, 0, strlen(fresh))};
        replace_everywhere(in, &pieces[0], &pieces[1]);
        return;
    }
    const uint8_t mark = choice == 2 ? '%' : '\n';
    const piece from = find_piece(in, mark);
    const piece to = find_piece(in, mark);
    replace(in, to.at, mark == '%' || below(in, 2) ? to.size : 0, &from);
}

static void change_extent(input *in) {
    static const uint64_t extents[] = {0, 1, 2, 3, 5, 31, 32, 33, 64, 129, 256, 512, INT32_MAX};
    for (size_t at = below(in, in->size); at + sizeof(uint64_t) <= in->size; at++) {
        uint64_t word = 0;
        memcpy(&word, in->data + at, sizeof word);
        if (word > 1 && word < 4096 && in->data[at] != 0) {
            const piece old = piece_of(&word, 0, sizeof word);
            const piece fresh = piece_of(&extents[below(in, QM_COUNT(extents))], 0, sizeof word);
            replace_everywhere(in, &old, &fresh);
            return;
        }
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    input in = {data, size, capacity, seed};
    if (size == 0 || size > capacity || below(&in, 2) == 0) {
        return LLVMFuzzerMutate(data, size, capacity);
    }
    (memmem(data, size, "tt.func", strlen("tt.func")) ? change_text : change_extent)(&in);
    return in.size;
}
