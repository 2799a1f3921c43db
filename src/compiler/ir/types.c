#include "compiler/ir/ir.h"

#include <string.h>

const char *const ir_element_names[IR_ELEMENTS] = {"i1",   "i8",  "i16", "i32",      "i64",   "f16",
                                                   "bf16", "f32", "f64", "f8E4M3FN", "f8E5M2"};

ir_type ir_scalar(ir_element element) {
    return (ir_type){.element = element};
}

ir_type ir_pointer_to(ir_element element) {
    return (ir_type){.element = element, .pointer = true};
}

ir_type ir_element_type(ir_type type) {
    return (ir_type){.element = type.element, .pointer = type.pointer};
}

ir_type ir_shaped_like(ir_type element, ir_type shape) {
    shape.element = element.element;
    shape.pointer = element.pointer;
    return shape;
}

uint32_t ir_element_bits(ir_element element) {
    static const uint32_t bits[IR_ELEMENTS] = {1, 8, 16, 32, 64, 16, 16, 32, 64, 8, 8};
    return bits[element];
}

uint32_t ir_element_bytes(ir_element element) {
    return (ir_element_bits(element) + 7) / 8;
}

uint32_t ir_element_count(ir_type type) {
    uint32_t count = 1;
    for (uint32_t d = 0; d < type.rank; d++) {
        count *= type.shape[d];
    }
    return count;
}

bool ir_is_float(ir_type type) {
    return !type.pointer && type.element >= IR_F16;
}

bool ir_is_integer(ir_type type) {
    return !type.pointer && type.element <= IR_I64;
}

bool ir_same_shape(ir_type a, ir_type b) {
    return a.rank == b.rank && memcmp(a.shape, b.shape, a.rank * sizeof *a.shape) == 0;
}

bool ir_same_type(ir_type a, ir_type b) {
    return a.element == b.element && a.pointer == b.pointer && ir_same_shape(a, b);
}

bool ir_is_innermost_axis(ir_type type, uint32_t axis) {
    for (uint32_t d = axis + 1; d < type.rank; d++) {
        if (type.shape[d] != 1) {
            return false;
        }
    }
    return true;
}

int64_t ir_wrap(ir_element element, uint64_t value) {
    const uint32_t spare = 64 - ir_element_bits(element);
    return (int64_t)(value << spare) >> spare;
}
