/* Reads weights. Macros from format_macros.c give the format's layout, so this one reader compiles
 * to the code for each. The unit is a piece: 32 consecutive elements of a row. Fetching and
 * unpacking are separate, so that a kernel can have the next loads in flight while it computes. */

/* A row, or one of its blocks, in a panel of `lanes` rows (see op/packing.h). */
typedef struct weights {
    GLOBAL const uchar *bytes;
    uint lanes;
    uint lane;
} weights;

FUNCTION weights find_row(const operation *op, ulong matrix, uint row) {
    const uint lanes = LANES != 0 ? LANES : op->args->lanes;
    const weights found = {op->in[QM_FIRST_INPUT] + matrix +
                               row / lanes * op->args->in[QM_FIRST_INPUT].stride[1],
                           lanes, row % lanes};
    return found;
}

FUNCTION uint load_short(GLOBAL const uchar *at) {
    return ALIGNMENT >= 2 ? *(GLOBAL const ushort *)at : at[0] | (uint)at[1] << 8;
}

FUNCTION uint load_word(GLOBAL const uchar *at) {
    return ALIGNMENT >= 4 ? *(GLOBAL const uint *)at : load_short(at) | load_short(at + 2) << 16;
}

#if BLOCK_SIZE == 1
#define DEQUANTIZED 1

FUNCTION void dequantize(weights row, uint index, float *values) {
    GLOBAL const uchar *at = row.bytes + (ulong)index * BLOCK_BYTES;
    if (BLOCK_BYTES == 4) {
        values[0] = as_float(load_word(at));
    } else {
        values[0] = IS_BFLOAT ? as_float(load_short(at) << 16) : half_to_float(load_short(at));
    }
}
#else
#define DEQUANTIZED PIECE
#define BLOCK_PIECES (BLOCK_SIZE / PIECE)
#define GROUP_WORDS (8 / GROUPS)

/* Element i of a piece is scales[g] * its signed byte + offsets[g], where g = i * GROUPS / 32. */
typedef struct piece {
    uint_quad codes[2];
    float scales[GROUPS];
    float offsets[GROUPS];
} piece;

/* The words of a block that a piece comes from. */
typedef struct stored_piece {
    uint header;
    uint multipliers[3];
    uint low[8];
    uint high[8];
} stored_piece;

/* A bit plane, as in format/fields.h. */
typedef struct plane {
    uint at;
    uint width;
    uint run;
} plane;

FUNCTION plane make_plane(uint at, uint width, uint run) {
    const plane made = {at, width, run};
    return made;
}

FUNCTION uint plane_byte(plane p, uint number) {
    return number / (p.run * 8 / p.width) * p.run + number % p.run;
}

FUNCTION uint plane_shift(plane p, uint number) {
    return number / p.run % (8 / p.width) * p.width;
}

FUNCTION weights advance(weights w, ulong bytes) {
    w.bytes += bytes * w.lanes;
    return w;
}

FUNCTION uint word_at(weights block, uint offset) {
    return load_word(advance(block, offset).bytes + 4 * block.lane);
}

/* The scale in the low 16 bits, and any offset or second scale in the high ones. */
FUNCTION uint fetch_header(weights block) {
    GLOBAL const uchar *field = advance(block, SCALE_AT).bytes;
    if (BLOCK_BYTES % 4 == 0) {
        return word_at(block, SCALE_AT);
    }
    return BLOCK_BYTES % 4 == 2 ? load_short(field + 2 * block.lane) : field[block.lane];
}

#if defined(LATTICE_POINTS)
/* Codes without planes are decoded as they are fetched. See format/lattice.h. */
CONSTANT ushort points[] = {LATTICE_POINTS};

/* As qm_series_read(). A block's words start after its short field. */
FUNCTION uint series_at(weights block, uint index, uint at, uint width, uint run, uint step,
                        uint stride) {
    const uint bit = at + index / run * stride + index % run * step - BLOCK_BYTES % 4 * 8;
    const uint word = BLOCK_BYTES % 4 + bit / 32 * 4;
    return width == 0 ? 0 : (word_at(block, word) >> bit % 32) & ((1U << width) - 1);
}

/* As qm_lattice_flips(). Bit n of 0x6996 is the parity of n. */
FUNCTION uint flips_of(weights block, uint octet) {
    const uint stored = series_at(block, octet, LATTICE_FLIPS);
    const uint parity = (0x6996U >> ((stored ^ stored >> 4) & 15)) & 1;
    if (LATTICE_FLIPS_WIDTH == 1) {
        return stored * 255;
    }
    return LATTICE_FLIPS_WIDTH == 7 ? stored | parity << 7 : stored;
}

/* The codes of elements 4 * step to 4 * step + 3 of a block. Multiplying four bits by 0x00204081
 * puts one at the bottom of each byte. */
FUNCTION uint decode_four(weights block, uint step) {
    const uint at = 4 * step / POINT_SIZE;
    const uint point = points[series_at(block, at, LATTICE_LOW) |
                              series_at(block, at, LATTICE_HIGH) << LATTICE_LOW_WIDTH];
    const uint pairs = (point | point << 8) & 0x00FF00FFU;
    const uint nibbles = pairs | pairs << 4;
    const uint numbers =
        POINT_SIZE == 4 ? nibbles & 7 * EACH_BYTE : (nibbles >> step % 2 * 2) & 3 * EACH_BYTE;
    const uint flips = (flips_of(block, step / 2) >> step % 2 * 4) & 15;
    return numbers | (flips * 0x00204081U & EACH_BYTE) << 3;
}

FUNCTION void decode_scales(weights block, uint index, stored_piece *stored) {
    stored->header = LATTICE_SCALE_WIDTH == 0 ? fetch_header(block) : 0;
    UNROLLED
    for (uint nibble = 0; nibble < 4; nibble++) {
        stored->header |= series_at(block, nibble, LATTICE_SCALE) << 4 * nibble;
    }
    UNROLLED
    for (uint g = 0; g < GROUPS; g++) {
        stored->multipliers[g] = 2 * series_at(block, index * GROUPS + g, LATTICE_MULTIPLIERS) + 1;
    }
}
#elif BASE_THREE
/* See qm_trit_read(). The long constant holds the powers of three, a byte each. Two bytes of a word
 * are multiplied at a time. */
FUNCTION uint decode_four(weights block, uint step) {
    const uint first = step < 40 ? 0 : step < 60 ? 40 : 60;
    const uint run = step < 40 ? 8 : step < 60 ? 4 : 1;
    const uint power = (uint)(0x511B090301UL >> (step - first) / run * 8) & 255;
    const uint word = word_at(block, 4 * (first / 5 + (step - first) % run));
    const uint even = ((word & 0x00FF00FFU) * power & 0x00FF00FFU) * 3;
    const uint odd = ((word >> 8 & 0x00FF00FFU) * power & 0x00FF00FFU) * 3;
    return (even >> 8 & 0x00030003U) | (odd & 0x03000300U);
}

FUNCTION void decode_scales(weights block, uint index, stored_piece *stored) {
    stored->header = fetch_header(block);
}
#endif

#if defined(LATTICE_POINTS) || BASE_THREE
FUNCTION stored_piece fetch_piece(weights row, uint first, uint later) {
    const weights block = advance(row, (ulong)(first / BLOCK_PIECES) * BLOCK_BYTES);
    const uint index = first % BLOCK_PIECES + later;
    stored_piece stored;
    decode_scales(block, index, &stored);
    UNROLLED
    for (uint j = 0; j < 8; j++) {
        stored.low[j] = decode_four(block, index * 8 + j);
    }
    return stored;
}

FUNCTION uint stored_codes(const stored_piece *stored, uint index, uint j) {
    return stored->low[j];
}
#else
/* Fetches a piece of a plane. words[j] gets the word that holds elements 4j to 4j + 3, except
 * with a run of 1, where it gets the piece's j-th word. */
FUNCTION void fetch_codes(weights block, plane p, uint index, uint later, uint *words) {
    const weights first = advance(advance(block, p.at + plane_byte(p, PIECE * index)),
                                  plane_byte(p, PIECE * later));
    UNROLLED
    for (uint j = 0; j < 8; j++) {
        words[j] = word_at(first, p.run == 1 ? 4 * lesser(j, p.width - 1) : plane_byte(p, 4 * j));
    }
}

/* The codes of elements 4j to 4j + 3, in a byte each, from what fetch_codes() gave. */
FUNCTION uint extract_codes(plane p, uint index, const uint *words, uint j) {
    const uint mask = ((1U << p.width) - 1) * EACH_BYTE;
    if (p.run > 1) {
        return (words[j] >> (plane_shift(p, PIECE * index) + plane_shift(p, 4 * j))) & mask;
    }
    const uint bit = 4 * j * p.width;
    const uint rest = bit % 32 + 4 * p.width > 32 ? words[bit / 32 + 1] << (32 - bit % 32) : 0;
    const uint four = (words[bit / 32] >> bit % 32 | rest) & ((1U << 4 * p.width) - 1);
    if (p.width == 1) {
        return four * 0x00204081U & mask;
    }
    const uint pairs = (four | four << (16 - 2 * p.width)) & ((1U << 2 * p.width) - 1) * 0x10001U;
    return (pairs | pairs << (8 - p.width)) & mask;
}

FUNCTION uint fetch_multiplier(weights block, plane p, uint number) {
    return word_at(block, (p.at + plane_byte(p, number)) / 4 * 4);
}

FUNCTION uint extract_multiplier(plane p, uint word, uint number) {
    const uint shift = (p.at + plane_byte(p, number)) % 4 * 8 + plane_shift(p, number);
    return (word >> shift) & ((1U << p.width) - 1);
}

/* The scale (kind 0) or the offset (kind 1) of a group, as an integer. */
FUNCTION int multiplier(const stored_piece *stored, uint group, uint kind) {
    const plane low = make_plane(MULTIPLIERS_LOW);
    const plane high = make_plane(MULTIPLIERS_HIGH);
    if (low.width == 6) { /* four at a time: see qm_six_bit_read() */
        const uint shared = stored->multipliers[kind];
        const uint later = ((stored->multipliers[2] >> 4 * kind) & 15 * EACH_BYTE) |
                           ((shared >> 2) & 48 * EACH_BYTE);
        return ((group < 4 ? shared : later) >> group % 4 * 8) & 63;
    }
    const uint number = kind * BLOCK_PIECES * GROUPS + group;
    uint bits = extract_multiplier(low, stored->multipliers[0], number);
    if (high.width != 0) {
        bits |= extract_multiplier(high, stored->multipliers[1], number) << low.width;
    }
    return low.width == 8 ? (signed char)bits : (int)bits - MULTIPLIERS_BIAS;
}

/* Piece first + later of the row. The two have no bit in common, and are of one block. With a
 * constant `later`, the compiler sees which loads neighbouring pieces share. */
FUNCTION stored_piece fetch_piece(weights row, uint first, uint later) {
    const weights block = advance(row, (ulong)(first / BLOCK_PIECES) * BLOCK_BYTES);
    const uint index = first % BLOCK_PIECES + later;
    const plane low = make_plane(MULTIPLIERS_LOW);
    const plane high = make_plane(MULTIPLIERS_HIGH);
    stored_piece stored; /* a format uses only some of it */
    stored.header = fetch_header(block);
    if (low.width == 6) {
        UNROLLED
        for (uint i = 0; i < 3; i++) {
            stored.multipliers[i] = word_at(block, low.at + 4 * i);
        }
    } else if (low.width != 0) {
        stored.multipliers[0] = fetch_multiplier(block, low, index * GROUPS);
        stored.multipliers[1] = high.width != 0 ? fetch_multiplier(block, high, index * GROUPS) : 0;
    }
    fetch_codes(block, make_plane(CODES_LOW), first % BLOCK_PIECES, later, stored.low);
    if (make_plane(CODES_HIGH).width != 0) {
        fetch_codes(block, make_plane(CODES_HIGH), first % BLOCK_PIECES, later, stored.high);
    }
    return stored;
}

FUNCTION uint stored_codes(const stored_piece *stored, uint index, uint j) {
    const plane low = make_plane(CODES_LOW);
    const plane high = make_plane(CODES_HIGH);
    const uint codes = extract_codes(low, index, stored->low, j);
    return high.width == 0 ? codes
                           : codes | extract_codes(high, index, stored->high, j) << low.width;
}
#endif

/* From four codes to their levels, as signed bytes. */
FUNCTION uint levels_of(uint codes) {
#if defined(CODEBOOK)
    const uint_quad codebook = {{CODEBOOK}};
    const uint lower = pick_bytes(codebook.words[0], codebook.words[1], codes & 7 * EACH_BYTE);
    const uint upper = pick_bytes(codebook.words[2], codebook.words[3], codes & 7 * EACH_BYTE);
    const uint is_upper = ((codes >> 3) & EACH_BYTE) * 255;
    return make_plane(CODES_LOW).width == 3 ? lower : (lower & ~is_upper) | (upper & is_upper);
#else
    /* With 128 added, no byte borrows from its neighbour. */
    return CODES_BIAS == 0 ? codes : (codes + (128 - CODES_BIAS) * EACH_BYTE) ^ 128 * EACH_BYTE;
#endif
}

/* The scale d of a block's group. */
FUNCTION float block_scale(uint header, uint group) {
    if (EXPONENT_SCALE) { /* 2^(header - 128), of which the two least are subnormal */
        return as_float(header < 2 ? 0x00200000U << header : (header - 1) << 23);
    }
    if (E4M3_SCALE) { /* as qm_e4m3_scale() */
        const uint stored = (header >> 8 * group) & 255;
        const uint bits = stored == 127 ? 0 : stored & 127;
        return bits < 8 ? (float)bits * 0x1p-10F : as_float((bits << 20) + ((127U - 8) << 23));
    }
    return half_to_float(BLOCK_PIECES == 1 ? header >> 16 * group : header);
}

FUNCTION piece unpack_piece(const stored_piece *stored, uint number) {
    const uint index = number % BLOCK_PIECES;
    const float offset = HAS_OFFSET ? half_to_float(stored->header >> 16) : 0;
    piece unpacked;
    UNROLLED
    for (uint j = 0; j < 8; j++) {
        unpacked.codes[j / 4].words[j % 4] = levels_of(stored_codes(stored, index, j));
    }
    UNROLLED
    for (uint g = 0; g < GROUPS; g++) {
        const uint group = index * GROUPS + g;
        unpacked.scales[g] = block_scale(stored->header, group);
        unpacked.offsets[g] = offset;
#if defined(LATTICE_POINTS)
        unpacked.scales[g] *= LATTICE_UNIT * (float)stored->multipliers[g];
#elif !BASE_THREE
        if (make_plane(MULTIPLIERS_LOW).width != 0) {
            unpacked.scales[g] *= (float)multiplier(stored, group, 0);
            unpacked.offsets[g] = HAS_OFFSET ? -offset * (float)multiplier(stored, group, 1) : 0;
        }
#endif
    }
    return unpacked;
}

#if defined(FLOAT_LEVELS)
CONSTANT float float_levels[] = {FLOAT_LEVELS};
#endif

/* A piece as floats, with the same bits as the host's dequantizer gives. */
FUNCTION void dequantize(weights row, uint number, float *values) {
    const stored_piece stored = fetch_piece(row, number, 0);
    const piece unpacked = unpack_piece(&stored, number);
    UNROLLED
    for (uint i = 0; i < PIECE; i++) {
        const uint g = i * GROUPS / PIECE;
#if defined(FLOAT_LEVELS)
        const uint codes = stored_codes(&stored, number % BLOCK_PIECES, i / 4);
        const float level = float_levels[(codes >> i % 4 * 8) & 255];
#else
        const float level = (signed char)(unpacked.codes[i / 16].words[i / 4 % 4] >> i % 4 * 8);
#endif
        values[i] = unpacked.scales[g] * level;
        values[i] = HAS_OFFSET ? values[i] + unpacked.offsets[g] : values[i];
    }
#if defined(ROTATION_SIGNS)
    hadamard(values);
    UNROLLED
    for (uint i = 0; i < PIECE; i++) {
        values[i] *= ROTATION_NORM * rotation_sign(i);
    }
#endif
}
#endif
