#include "compiler/ir/opcodes.h"

#include "base/common.h"

#include <string.h>

enum {
    ARITHMETIC = IR_PURE | IR_ELEMENTWISE,
    ATOMIC = IR_ELEMENTWISE | IR_READS | IR_WRITES | IR_SERIAL,
    VIEW = IR_PURE | IR_VIEW,
    EFFECT = IR_WRITES | IR_SERIAL,
};

const ir_opcode_info ir_opcodes[IR_OPCODES] = {
    [IR_ADDI] = {"arith.addi", "II:I", ARITHMETIC},
    [IR_SUBI] = {"arith.subi", "II:I", ARITHMETIC},
    [IR_MULI] = {"arith.muli", "II:I", ARITHMETIC},
    [IR_DIVSI] = {"arith.divsi", "II:I", ARITHMETIC},
    [IR_DIVUI] = {"arith.divui", "II:I", ARITHMETIC},
    [IR_REMSI] = {"arith.remsi", "II:I", ARITHMETIC},
    [IR_REMUI] = {"arith.remui", "II:I", ARITHMETIC},
    [IR_MULHIUI] = {"tt.mulhiui", "II:I", ARITHMETIC, 4},
    [IR_ANDI] = {"arith.andi", "II:I", ARITHMETIC},
    [IR_ORI] = {"arith.ori", "II:I", ARITHMETIC},
    [IR_XORI] = {"arith.xori", "II:I", ARITHMETIC, 2},
    [IR_SHLI] = {"arith.shli", "II:I", ARITHMETIC},
    [IR_SHRSI] = {"arith.shrsi", "II:I", ARITHMETIC},
    [IR_SHRUI] = {"arith.shrui", "II:I", ARITHMETIC},
    [IR_MINSI] = {"arith.minsi", "II:I", ARITHMETIC},
    [IR_MAXSI] = {"arith.maxsi", "II:I", ARITHMETIC},
    [IR_MINUI] = {"arith.minui", "II:I", ARITHMETIC},
    [IR_MAXUI] = {"arith.maxui", "II:I", ARITHMETIC},
    [IR_ABSI] = {"math.absi", "I:I", ARITHMETIC},
    [IR_ADDF] = {"arith.addf", "FF:F", ARITHMETIC, 1},
    [IR_SUBF] = {"arith.subf", "FF:F", ARITHMETIC, 1},
    [IR_MULF] = {"arith.mulf", "FF:F", ARITHMETIC, 1},
    [IR_DIVF] = {"arith.divf", "FF:F", ARITHMETIC, 8},
    [IR_NEGF] = {"arith.negf", "F:F", ARITHMETIC, 1},
    [IR_MINNUMF] = {"arith.minnumf", "FF:F", ARITHMETIC, 3},
    [IR_MAXNUMF] = {"arith.maxnumf", "FF:F", ARITHMETIC, 3},
    [IR_MINIMUMF] = {"arith.minimumf", "FF:F", ARITHMETIC, 3},
    [IR_MAXIMUMF] = {"arith.maximumf", "FF:F", ARITHMETIC, 3},
    [IR_CLAMPF] = {"tt.clampf", "FFF:F", ARITHMETIC, 6},
    [IR_MATH] = {"tt.extern_elementwise", "*:t", ARITHMETIC, 16},
    [IR_CMPI] = {"arith.cmpi", "II:b", ARITHMETIC},
    [IR_CMPF] = {"arith.cmpf", "FF:b", ARITHMETIC, 1},
    [IR_SELECT] = {"arith.select", "bTT:T", ARITHMETIC},
    [IR_EXTSI] = {"arith.extsi", "i:i", ARITHMETIC},
    [IR_EXTUI] = {"arith.extui", "i:i", ARITHMETIC},
    [IR_TRUNCI] = {"arith.trunci", "i:i", ARITHMETIC},
    [IR_EXTF] = {"arith.extf", "f:f", ARITHMETIC},
    [IR_TRUNCF] = {"arith.truncf", "f:f", ARITHMETIC, 2},
    [IR_FP_TO_FP] = {"tt.fp_to_fp", "f:f", ARITHMETIC, 2},
    [IR_SITOFP] = {"arith.sitofp", "i:f", ARITHMETIC, 1},
    [IR_UITOFP] = {"arith.uitofp", "i:f", ARITHMETIC, 1},
    [IR_FPTOSI] = {"arith.fptosi", "f:i", ARITHMETIC, 1},
    [IR_FPTOUI] = {"arith.fptoui", "f:i", ARITHMETIC, 1},
    [IR_BITCAST] = {"tt.bitcast", "t:t", ARITHMETIC},
    [IR_PTR_TO_INT] = {"tt.ptr_to_int", "p:l", ARITHMETIC},
    [IR_INT_TO_PTR] = {"tt.int_to_ptr", "l:p", ARITHMETIC},
    [IR_ADDPTR] = {"tt.addptr", "Pi:P", ARITHMETIC},
    [IR_LOAD] = {"tt.load", "P|bE:E", IR_ELEMENTWISE | IR_READS},
    [IR_STORE] = {"tt.store", "PE|b:", IR_ELEMENTWISE | IR_WRITES},
    [IR_ATOMIC_RMW] = {"tt.atomic_rmw", "PE|b:E", ATOMIC},
    [IR_ATOMIC_CAS] = {"tt.atomic_cas", "PEE:E", ATOMIC},
    [IR_ASSERT] = {"tt.assert", "i:", IR_ELEMENTWISE | EFFECT},
    [IR_CHECK] = {"qm.check", "p|b:", IR_ELEMENTWISE | EFFECT}, /* see passes/bounds.c */

    [IR_CONSTANT] = {"arith.constant", ":t", VIEW},
    [IR_RANGE] = {"tt.make_range", ":w", VIEW},
    [IR_SPLAT] = {"tt.splat", "T:T", VIEW},
    [IR_BROADCAST] = {"tt.broadcast", "T:T", VIEW},
    [IR_EXPAND_DIMS] = {"tt.expand_dims", "T:T", VIEW},
    [IR_RESHAPE] = {"tt.reshape", "T:T", VIEW},
    [IR_TRANS] = {"tt.trans", "T:T", VIEW},
    [IR_JOIN] = {"tt.join", "TT:T", VIEW},
    [IR_SPLIT] = {"tt.split", "T:TT", VIEW},
    [IR_CAT] = {"tt.cat", "TT:T", VIEW},

    [IR_UNSPLAT] = {"tt.unsplat", "T:T", IR_PURE},
    [IR_GATHER] = {"tt.gather", "Ti:T", IR_PURE},
    [IR_REDUCE] = {"tt.reduce", "t*:t*", .blocks = 1},
    [IR_SCAN] = {"tt.scan", "t*:t*", .blocks = 1},
    [IR_DOT] = {"tt.dot", "ttT:T", IR_PURE},
    [IR_HISTOGRAM] = {"tt.histogram", "i|b:w", IR_PURE},
    [IR_MAP] = {"tt.map_elementwise", "t*:t*", .blocks = 1},
    [IR_PROGRAM_ID] = {"tt.get_program_id", ":w", IR_PURE},
    [IR_NUM_PROGRAMS] = {"tt.get_num_programs", ":w", IR_PURE},
    [IR_PRINT] = {"tt.print", "*:", EFFECT},
    [IR_HINT] = {"llvm.intr.assume", "*:", IR_PURE},
    [IR_FUNC] = {"tt.func", ":", .blocks = 1},
    [IR_FOR] = {"scf.for", "III*:*", IR_CONTROL, .blocks = 1},
    [IR_WHILE] = {"scf.while", "*:*", IR_CONTROL, .blocks = 2},
    [IR_IF] = {"scf.if", "b:*", IR_CONTROL, .blocks = 2},
    [IR_YIELD] = {"scf.yield", "*:"},
    [IR_CONDITION] = {"scf.condition", "b*:"},

    /* Memory for a tensor, until the end of the block. */
    [IR_TILE] = {"qm.tile", ":p"},
    /* (begin, end): runs its block for each index. */
    [IR_LOOP] = {"qm.loop", "ww:", .blocks = 1},
    /* A reduction. Its first block runs qm.accumulate, and its second combines two values. */
    [IR_FOLD] = {"qm.fold", ":t*", .blocks = 2},
    [IR_ACCUMULATE] = {"qm.accumulate", "t*:", IR_WRITES},
    /* (a, b, c, out, panel, first row, end row): out = a b + c, on row-major tiles. It may also
     * prefetch tiles, each given as (first row, second row, rows, bytes in a row). */
    [IR_MATMUL] = {"qm.matmul", "PPPPPww|ppwwppww:", EFFECT},
    /* (from, its row's length, to, its row's length): transposes a square, one vector a side. */
    [IR_TRANSPOSE] = {"qm.transpose", "PwPw:", EFFECT},
    /* Whether the buffers of two of the kernel's parameters have no byte in common. */
    [IR_DISJOINT] = {"qm.disjoint", "pp:b", IR_PURE},
    /* (base, a loop's index, stride, ...): a load or a store at base + index * stride. */
    [IR_READ] = {"qm.read", "Pwl|bE:E", IR_READS},
    [IR_WRITE] = {"qm.write", "PwlE|b:", IR_WRITES},
    /* (address) does nothing until a pass rewrites it as (base, index, stride). */
    [IR_PREFETCH] = {"qm.prefetch", "p|wl:", IR_WRITES},
    /* (a, its step, b, its step): for how many steps a < b, or a <= b, holds, and neither wraps. */
    [IR_RUN] = {"qm.run", "IIII:w", IR_PURE},
    /* The range of the `extent` iterations that falls to this worker, in whole strips. */
    [IR_SHARE] = {"qm.share", ":ww", IR_PURE},
    [IR_LEADER] = {"qm.leader", ":b", IR_PURE},
    [IR_BARRIER] = {"qm.barrier", ":", EFFECT},
    /* (to, from, elements): starts a copy into a tile, and gives its ticket. */
    [IR_COPY] = {"qm.copy", "PPw:w", EFFECT},
    [IR_WAIT] = {"qm.wait", "w:", EFFECT},
    /* (an element's index or -1, its value): one line of a print. */
    [IR_REPORT] = {"qm.report", "w|t:", EFFECT},
    [IR_CLOCK] = {"qm.clock", ":l", EFFECT},
    /* Counts the time since a qm.clock. */
    [IR_TIME] = {"qm.time", "l:", EFFECT},
};

static const char *const predicates[IR_PREDICATES + 1] = {
    "eq",  "ne",  "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge",
    "oeq", "one", "olt", "ole", "ogt", "oge", "ueq", "une", "ord", "uno",
};
static const char *const atomics[IR_ATOMICS + 1] = {
    "exch", "and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin",
};
static const char *const truths[] = {"false", "true", NULL};
static const char *const nan_rules[] = {"none", "all", NULL};
static const char *const roundings[] = {"rtne", "rtz", NULL};

const ir_attribute_info ir_attributes[IR_ATTRIBUTES] = {
    [IR_AXIS] = {"axis"},
    [IR_START] = {"start"},
    [IR_PREDICATE] = {"predicate", predicates},
    [IR_ATOMIC] = {"atomic", atomics},
    [IR_FUNCTION] = {"symbol"},
    [IR_ORDER] = {"order"},
    [IR_REVERSE] = {"reverse", truths},
    [IR_VOLATILE] = {"isVolatile", truths},
    [IR_KEEPS_NAN] = {"propagateNan", nan_rules},
    [IR_ROUNDING] = {"rounding", roundings},
    [IR_HEX] = {"hex", truths},
    [IR_SIGNED] = {"isSigned"},
    [IR_PACK] = {"pack"},
    [IR_FUSED] = {"fused", truths},
    [IR_PACKED] = {"packed", truths},
    [IR_SHUFFLED] = {"shuffled", truths},
    [IR_INLINE] = {"inline", truths},
    [IR_EXTENT] = {"extent"},
    [IR_ORDERED] = {"ordered", truths},
    [IR_STRIP] = {"strip"},
    [IR_LANES] = {"lanes"},
    [IR_NONTEMPORAL] = {"nontemporal", truths},
    [IR_COLUMNS] = {"columns"},
    [IR_DEPTH] = {"depth"},
    [IR_HALVES] = {"halves"},
    [IR_OWN] = {"own", truths},
    [IR_PLACED] = {"placed", truths},
    [IR_OFFSET] = {"offset"},
    [IR_ARGUMENT] = {"argument"},
    [IR_TEAM] = {"team", truths},
};

const ir_function ir_functions[] = {
    {"fabs", "F:F", IR_EXACT},   {"sqrt", "F:F", IR_EXACT},    {"rsqrt", "F:F", IR_EXACT},
    {"floor", "F:F", IR_EXACT},  {"ceil", "F:F", IR_EXACT},    {"trunc", "F:F", IR_EXACT},
    {"rint", "F:F", IR_EXACT},   {"round", "F:F", IR_EXACT},   {"copysign", "FF:F", IR_EXACT},
    {"fma", "FFF:F", IR_EXACT},  {"isnan", "F:w", IR_EXACT},   {"isinf", "F:w", IR_EXACT},
    {"finite", "F:w", IR_EXACT}, {"signbit", "F:w", IR_EXACT}, {"divide", "FF:F", IR_EXACT},
    {"exp", "F:F", IR_EITHER},   {"exp2", "F:F", IR_EITHER},   {"expm1", "F:F", IR_EITHER},
    {"log", "F:F", IR_EITHER},   {"log2", "F:F", IR_EITHER},   {"log10", "F:F", IR_EITHER},
    {"log1p", "F:F", IR_EITHER}, {"sin", "F:F", IR_EITHER},    {"cos", "F:F", IR_EITHER},
    {"tan", "F:F", IR_EITHER},   {"tanh", "F:F", IR_EITHER},   {"erf", "F:F", IR_EITHER},
    {"pow", "FF:F", IR_LIBM},    {"fmod", "FF:F", IR_LIBM},    {"remainder", "FF:F", IR_LIBM},
    {"asin", "F:F", IR_LIBM},    {"acos", "F:F", IR_LIBM},     {"atan", "F:F", IR_LIBM},
    {"atan2", "FF:F", IR_LIBM},  {"sinh", "F:F", IR_LIBM},     {"cosh", "F:F", IR_LIBM},
    {"asinh", "F:F", IR_LIBM},   {"acosh", "F:F", IR_LIBM},    {"atanh", "F:F", IR_LIBM},
    {"erfc", "F:F", IR_LIBM},    {"cbrt", "F:F", IR_LIBM},     {"hypot", "FF:F", IR_LIBM},
    {"lgamma", "F:F", IR_LIBM},  {"tgamma", "F:F", IR_LIBM},   {"nextafter", "FF:F", IR_EXACT},
};

static const char *const other_names[][2] = {
    {"absf", "fabs"},
    {"nearbyint", "rint"},
    {"roundeven", "rint"},
    {"powf", "pow"},
    {"isfinited", "finite"},
    {"isnand", "isnan"},
    {"isinfd", "isinf"},
    {"signbitd", "signbit"},
    {"fdivide", "divide"},
    {"fdiv_rn", "divide"},
    {"fsqrt_rn", "sqrt"},
    {"fmaf_rn", "fma"},
    {"fma_rn", "fma"},
    {"div_rn", "divide"},
    {"sqrt_rn", "sqrt"},
    {"rsqrt_rn", "rsqrt"},
    {"arith.remf", "fmod"},
    {"tt.precise_sqrt", "sqrt"},
    {"tt.precise_divf", "divide"},
};

int ir_function_count(void) {
    return QM_COUNT(ir_functions);
}

/* A name may end in the 'f' of a function on floats. */
static bool is_named(const char *name, const char *stem) {
    const size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 &&
           (name[length] == '\0' || strcmp(name + length, "f") == 0);
}

int ir_find_function(const char *name) {
    static const char *const prefixes[] = {"math.", "__nv_", "fast_"};
    for (size_t i = 0; i < QM_COUNT(prefixes); i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) {
            name += strlen(prefixes[i]);
        }
    }
    for (size_t i = 0; i < QM_COUNT(other_names); i++) {
        name = is_named(name, other_names[i][0]) ? other_names[i][1] : name;
    }
    for (int i = 0; i < ir_function_count(); i++) {
        if (is_named(name, ir_functions[i].name)) {
            return i;
        }
    }
    return -1;
}
