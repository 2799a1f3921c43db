/* The matrix instructions in software, so that any device can execute a vendor's fragments. Threads
 * show each other their registers in local memory. The layouts say where each element of a matrix
 * lies, as the vendors' documents do, and owe nothing to the fragments' own formulas. */
#define B_WORDS_AT (MODELLED_REGISTERS / 2)

typedef struct location {
    uint lane;
    uint word;
} location;

FUNCTION location make_location(uint lane, uint word) {
    const location made = {lane, word};
    return made;
}

#if defined(UNIT_MMA)
/* From the PTX ISA, "Matrix Fragments for mma.m16n8k16" and "mma.m16n8k32". The depth is counted in
 * words, of which the instruction takes `depth`. */
#define COLUMNS 8

FUNCTION location locate_a(uint i, uint k, uint depth) {
    return make_location(i % 8 * 4 + k % 4, k / 4 * 2 + i / 8);
}

FUNCTION location locate_b(uint j, uint k, uint depth) {
    return make_location(j * 4 + k % 4, k / 4);
}

FUNCTION location locate_d(uint i, uint j) {
    return make_location(i % 8 * 4 + j / 2, i / 8 * 2 + j % 2);
}
#else
/* As AMD's Matrix Instruction Calculator prints them, at commit 2ef9189. */
#define COLUMNS 16

FUNCTION location locate_a(uint i, uint k, uint depth) {
#if defined(UNIT_RDNA3) /* both halves of the wave must have a copy */
    return make_location(crew_lane() / 16 * 16 + i, k);
#elif defined(UNIT_RDNA4)
    return make_location(k / 2 % 2 * 16 + i, k / 4 * 2 + k % 2);
#else
    return make_location(k / (depth / 4) * 16 + i, k % (depth / 4));
#endif
}

FUNCTION location locate_b(uint j, uint k, uint depth) {
    return locate_a(j, k, depth);
}

FUNCTION location locate_d(uint i, uint j) {
#if defined(UNIT_RDNA3)
    return make_location(i % 2 * 16 + j, i / 2);
#elif defined(UNIT_RDNA4)
    return make_location(i / 8 * 16 + j, i % 8);
#else
    return make_location(i / 4 * 16 + j, i % 4);
#endif
}
#endif

FUNCTION void show_words(const operation *op, uint first, const uint *words, uint count) {
    for (uint i = 0; i < count; i++) {
        op->registers[thread_index() * MODELLED_REGISTERS + first + i] = words[i];
    }
}

FUNCTION uint shown_word(const operation *op, uint first, location at) {
    return op->registers[(crew_index() * CREW + at.lane) * MODELLED_REGISTERS + first + at.word];
}

/* Adds to `dots` if there are any, or else to `sums`. */
FUNCTION void add_shown_product(const operation *op, uint depth, int *dots, half_kind kind,
                                float *sums) {
    for (uint n = 0; n < FRAGMENT_SIDE * COLUMNS; n++) {
        const location d = locate_d(n / COLUMNS, n % COLUMNS);
        for (uint k = 0; d.lane == crew_lane() && k < depth; k++) {
            const uint a = shown_word(op, 0, locate_a(n / COLUMNS, k, depth));
            const uint b = shown_word(op, B_WORDS_AT, locate_b(n % COLUMNS, k, depth));
            if (dots != 0) {
                dots[d.word] = dot4(a, b, dots[d.word]);
            } else {
                sums[d.word] = dot2(a, b, kind, sums[d.word]);
            }
        }
    }
}

/* Each lane gives as many words as the location of the last element says. */
FUNCTION void execute(const operation *op, const uint *a, const uint *b, uint depth, int *dots,
                      half_kind kind, float *sums) {
    show_words(op, 0, a, locate_a(FRAGMENT_SIDE - 1, depth - 1, depth).word + 1);
    show_words(op, B_WORDS_AT, b, locate_b(COLUMNS - 1, depth - 1, depth).word + 1);
    group_barrier();
    add_shown_product(op, depth, dots, kind, sums);
    group_barrier();
}

FUNCTION float swap_lanes(const operation *op, float value, uint distance) {
    const uint own = as_uint(value);
    show_words(op, 0, &own, 1);
    group_barrier();
    const uint other = shown_word(op, 0, make_location(crew_lane() ^ distance, 0));
    group_barrier();
    return as_float(other);
}

#if defined(UNIT_MMA)
/* Lanes 8m to 8m + 7 name the rows of matrix m, and four neighbouring lanes receive each row. */
FUNCTION uint_quad ldmatrix(const operation *op, LOCAL const uint_quad *row) {
    uint_quad words = *row;
    show_words(op, 0, words.words, 4);
    group_barrier();
    for (uint m = 0; m < 4; m++) {
        words.words[m] = shown_word(op, 0, make_location(8 * m + crew_lane() / 4, crew_lane() % 4));
    }
    group_barrier();
    return words;
}

FUNCTION void mma_32_bytes(const operation *op, const uint *a, const uint *b, int *d) {
    execute(op, a, b, 8, d, F16, 0);
}

FUNCTION void mma_16_bytes(const operation *op, const uint *a, const uint *b, int *d) {
    execute(op, a, b, 4, d, F16, 0);
}

FUNCTION void mma_halves(const operation *op, const uint *a, const uint *b, half_kind kind,
                         float *d) {
    execute(op, a, b, 8, 0, kind, d);
}
#else
FUNCTION void matrix_bytes(const operation *op, const uint *a, const uint *b, int *dots) {
    execute(op, a, b, 4, dots, F16, 0);
}

FUNCTION void matrix_halves(const operation *op, const uint *a, const uint *b, half_kind kind,
                            float *sums) {
    execute(op, a, b, 8, 0, kind, sums);
}
#endif
