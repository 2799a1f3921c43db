/* A fragment is 32 bytes of each of 16 rows, or of 16 tokens: 32 signed bytes, or 16 halves. A crew
 * of CREW threads holds it together, and multiplies rows by tokens into SUMS sums for each thread.
 * Which thread holds what is the matrix unit's affair, so one file of fragments/ gives:
 *
 *     row_fragment, load_rows()         from local memory, where lines are `pitch` quads apart
 *     token_fragment, load_tokens()
 *     multiply_bytes()                  adds the dot products of one of a fragment's `groups`
 *     multiply_halves()                 adds those of the whole fragment, in float
 *     own_row(sum)                      the row that one of this thread's sums is of
 *     own_token(token_slot(sum))        its token, which is one of the thread's OWN_TOKENS
 *
 * A matrix unit also gives swap_lanes(), and TOKEN_LANES: lanes that differ by a multiple of it
 * have the same tokens. The whole work-group makes these calls together. */
#define FRAGMENT_SIDE 16
#define SUMS (FRAGMENT_SIDE * FRAGMENT_SIDE / CREW)

#if IS_MODELLED
#define FRAGMENT_LOOP ROLLED /* each instruction has barriers, which PoCL is slow to compile */
#else
#define FRAGMENT_LOOP UNROLLED
#endif

typedef enum half_kind { F16, BF16 } half_kind;

FUNCTION uint crew_index(void) {
    return thread_index() / CREW;
}

FUNCTION uint crew_lane(void) {
    return thread_index() % CREW;
}

/* The lower or the upper half of a word. */
FUNCTION float half_in(uint word, uint upper, half_kind kind) {
    return kind == BF16 ? as_float(upper ? word & 0xFFFF0000U : word << 16)
                        : half_to_float(word >> 16 * upper);
}

FUNCTION float dot2(uint a, uint b, half_kind kind, float sum) {
    sum = fma(half_in(a, 0, kind), half_in(b, 0, kind), sum);
    return fma(half_in(a, 1, kind), half_in(b, 1, kind), sum);
}
