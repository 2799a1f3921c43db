/* The scales that Q4_K and Q5_K share: twelve bytes for eight 6-bit scales and eight mins. The
 * first four of each take the low six bits of a byte. The last four take a nibble each, and their
 * top two bits are the spare bits of those bytes. */
INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    const vu32 first_scales = word_at(block, FORMAT.multipliers.low.at);
    const vu32 first_mins = word_at(block, FORMAT.multipliers.low.at + 4);
    const vu32 nibbles = word_at(block, FORMAT.multipliers.low.at + 8);
    split_halves(word_at(block, FORMAT.scale_at), &scales->scale, &scales->min_scale);
    scales->group_scales[0] = bits(first_scales, 0, 6);
    scales->group_scales[1] = bits(nibbles, 0, 4) | moved_bits(first_scales, 6, 2, 4);
    scales->group_mins[0] = bits(first_mins, 0, 6);
    scales->group_mins[1] = bits(nibbles, 4, 4) | moved_bits(first_mins, 6, 2, 4);
}
