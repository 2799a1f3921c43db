#include "model/quantize/mix.h"

#include "base/common.h"
#include "model/patterns.h"

#include <qmill/quantize.h>

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef enum tensor_role {
    OTHER,
    EMBEDDING,
    OUTPUT,
    QUERY,
    KEY,
    VALUE,
    ATTN_OUT,
    GATE_OR_UP,
    DOWN
} tensor_role;

typedef enum condition {
    ALWAYS,
    FIRST_TWO, /* of the layers */
    FIRST_FOUR,
    FIRST_SIXTEENTH,
    FIRST_EIGHTH,
    MIDDLE,       /* all but the first and the last eighth */
    FAVOURED,     /* the first and the last eighth, and every third layer between them */
    SHARED_HEADS, /* four or more query heads to a KV head, so the values are cheap */
    LIKE_70B,     /* 80 layers and grouped queries */
    FOUR_EXPERTS, /* or more */
    EIGHT_EXPERTS,
    FAVOURED_OF_EIGHT_EXPERTS,
} condition;

typedef enum calibration { EITHER, CALIBRATED, UNCALIBRATED } calibration;

typedef struct rule {
    tensor_role role; /* OTHER ends a list */
    condition when;
    qm_type type;
    calibration only;
} rule;

/* A mix of types. A tensor gets the type of the first rule that holds for it: the common rules are
 * tried first, and then the mix's own. */
struct qm_mix {
    const char *name;
    uint32_t file_type;
    qm_type main_type;
    const rule *rules; /* NULL: the main type throughout, without the common rules */
    bool experts_only; /* the main type is for stacked experts, and other matrices are Q8_0 */
    bool is_smallest;  /* it has no common rules, and it needs calibration */
};

static const rule common_rules[] = {
    {OUTPUT, ALWAYS, QM_TYPE_Q6_K},
    {KEY, EIGHT_EXPERTS, QM_TYPE_Q8_0},
    {VALUE, EIGHT_EXPERTS, QM_TYPE_Q8_0},
    {0},
};

static const rule common_only[] = {{0}};

static const rule q4_0[] = {{DOWN, FIRST_EIGHTH, QM_TYPE_Q4_1, CALIBRATED}, {0}};
static const rule q5_0[] = {{DOWN, FIRST_EIGHTH, QM_TYPE_Q5_1, CALIBRATED}, {0}};

static const rule q2_k[] = {
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {VALUE, SHARED_HEADS, QM_TYPE_Q4_K},
    {VALUE, ALWAYS, QM_TYPE_Q3_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {ATTN_OUT, ALWAYS, QM_TYPE_Q3_K},
    {DOWN, ALWAYS, QM_TYPE_Q3_K},
    {0},
};

static const rule q3_k_s[] = {
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {0},
};

static const rule q3_k_m[] = {
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},  {VALUE, FIRST_TWO, QM_TYPE_Q5_K},
    {VALUE, ALWAYS, QM_TYPE_Q4_K},    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {ATTN_OUT, ALWAYS, QM_TYPE_Q4_K}, {DOWN, FIRST_SIXTEENTH, QM_TYPE_Q5_K},
    {DOWN, ALWAYS, QM_TYPE_Q4_K},     {0},
};

static const rule q3_k_l[] = {
    {VALUE, ALWAYS, QM_TYPE_Q5_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q3_K},
    {ATTN_OUT, ALWAYS, QM_TYPE_Q5_K},
    {DOWN, ALWAYS, QM_TYPE_Q5_K},
    {0},
};

static const rule q4_k_s[] = {
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {VALUE, FIRST_FOUR, QM_TYPE_Q5_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {DOWN, FIRST_EIGHTH, QM_TYPE_Q5_K},
    {0},
};

static const rule q4_k_m[] = {
    {VALUE, FAVOURED, QM_TYPE_Q6_K},
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {DOWN, FAVOURED, QM_TYPE_Q6_K},
    {0},
};

static const rule q5_k_m[] = {
    {VALUE, FAVOURED, QM_TYPE_Q6_K},
    {DOWN, FAVOURED, QM_TYPE_Q6_K},
    {0},
};

static const rule iq4[] = {
    {VALUE, SHARED_HEADS, QM_TYPE_Q5_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {DOWN, FIRST_EIGHTH, QM_TYPE_Q5_K, UNCALIBRATED},
    {0},
};

static const rule iq2_xs[] = {
    {OUTPUT, ALWAYS, QM_TYPE_Q5_K},
    {EMBEDDING, ALWAYS, QM_TYPE_Q2_K},
    {KEY, EIGHT_EXPERTS, QM_TYPE_Q4_K},
    {VALUE, SHARED_HEADS, QM_TYPE_Q4_K},
    {VALUE, FOUR_EXPERTS, QM_TYPE_Q4_K},
    {VALUE, ALWAYS, QM_TYPE_Q2_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {DOWN, FIRST_EIGHTH, QM_TYPE_Q2_K},
    {0},
};

static const rule iq2_s[] = {
    {OUTPUT, ALWAYS, QM_TYPE_Q5_K},          {EMBEDDING, ALWAYS, QM_TYPE_IQ3_S},
    {KEY, EIGHT_EXPERTS, QM_TYPE_Q4_K},      {VALUE, SHARED_HEADS, QM_TYPE_Q4_K},
    {VALUE, FOUR_EXPERTS, QM_TYPE_Q4_K},     {VALUE, ALWAYS, QM_TYPE_IQ3_S},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K}, {ATTN_OUT, ALWAYS, QM_TYPE_IQ3_S},
    {DOWN, FIRST_EIGHTH, QM_TYPE_IQ3_S},     {0},
};

static const rule iq3_xxs[] = {
    {OUTPUT, ALWAYS, QM_TYPE_Q5_K},
    {EMBEDDING, ALWAYS, QM_TYPE_IQ3_S},
    {QUERY, ALWAYS, QM_TYPE_IQ2_S},
    {KEY, EIGHT_EXPERTS, QM_TYPE_Q8_0},
    {KEY, ALWAYS, QM_TYPE_IQ2_S},
    {VALUE, EIGHT_EXPERTS, QM_TYPE_Q8_0},
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {VALUE, SHARED_HEADS, QM_TYPE_Q4_K},
    {VALUE, ALWAYS, QM_TYPE_IQ3_S, UNCALIBRATED},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {ATTN_OUT, ALWAYS, QM_TYPE_IQ3_S},
    {DOWN, FIRST_EIGHTH, QM_TYPE_Q4_K, UNCALIBRATED},
    {DOWN, ALWAYS, QM_TYPE_Q3_K, UNCALIBRATED},
    {0},
};

static const rule iq3_xs[] = {
    {QUERY, ALWAYS, QM_TYPE_IQ3_XXS},
    {KEY, ALWAYS, QM_TYPE_IQ3_XXS},
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {VALUE, SHARED_HEADS, QM_TYPE_Q4_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {GATE_OR_UP, MIDDLE, QM_TYPE_IQ3_XXS},
    {0},
};

static const rule iq3_s[] = {
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {VALUE, SHARED_HEADS, QM_TYPE_Q4_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {0},
};

static const rule iq3_m[] = {
    {VALUE, LIKE_70B, QM_TYPE_Q5_K},
    {VALUE, ALWAYS, QM_TYPE_Q4_K},
    {ATTN_OUT, EIGHT_EXPERTS, QM_TYPE_Q5_K},
    {ATTN_OUT, ALWAYS, QM_TYPE_Q4_K},
    {DOWN, FIRST_EIGHTH, QM_TYPE_Q4_K},
    {DOWN, FAVOURED_OF_EIGHT_EXPERTS, QM_TYPE_Q4_K},
    {0},
};

static const qm_mix mixes[] = {
    {"f32", 0, QM_TYPE_F32, .rules = NULL},
    {"f16", 1, QM_TYPE_F16, .rules = NULL},
    {"bf16", 32, QM_TYPE_BF16, .rules = NULL},
    {"q8_0", 7, QM_TYPE_Q8_0, .rules = NULL},
    {"q4_0", 2, QM_TYPE_Q4_0, .rules = q4_0},
    {"q4_1", 3, QM_TYPE_Q4_1, .rules = common_only},
    {"q5_0", 8, QM_TYPE_Q5_0, .rules = q5_0},
    {"q5_1", 9, QM_TYPE_Q5_1, .rules = common_only},
    {"q2_k", 10, QM_TYPE_Q2_K, .rules = q2_k},
    {"q3_k_s", 11, QM_TYPE_Q3_K, .rules = q3_k_s},
    {"q3_k_m", 12, QM_TYPE_Q3_K, .rules = q3_k_m},
    {"q3_k", 12, QM_TYPE_Q3_K, .rules = q3_k_m},
    {"q3_k_l", 13, QM_TYPE_Q3_K, .rules = q3_k_l},
    {"q4_k_s", 14, QM_TYPE_Q4_K, .rules = q4_k_s},
    {"q4_k_m", 15, QM_TYPE_Q4_K, .rules = q4_k_m},
    {"q4_k", 15, QM_TYPE_Q4_K, .rules = q4_k_m},
    {"q5_k_s", 16, QM_TYPE_Q5_K, .rules = common_only},
    {"q5_k_m", 17, QM_TYPE_Q5_K, .rules = q5_k_m},
    {"q5_k", 17, QM_TYPE_Q5_K, .rules = q5_k_m},
    {"q6_k", 18, QM_TYPE_Q6_K, .rules = common_only},
    {"iq2_xs", 20, QM_TYPE_IQ2_XS, .rules = iq2_xs, .is_smallest = true},
    {"iq2_s", 28, QM_TYPE_IQ2_XS, .rules = iq2_s, .is_smallest = true},
    {"iq2_m", 29, QM_TYPE_IQ2_S, .rules = iq2_s, .is_smallest = true},
    {"iq3_xxs", 23, QM_TYPE_IQ3_XXS, .rules = iq3_xxs, .is_smallest = true},
    {"iq3_xs", 22, QM_TYPE_IQ3_S, .rules = iq3_xs},
    {"iq3_s", 26, QM_TYPE_IQ3_S, .rules = iq3_s},
    {"iq3_m", 27, QM_TYPE_IQ3_S, .rules = iq3_m},
    {"iq4_nl", 25, QM_TYPE_IQ4_NL, .rules = iq4},
    {"iq4_xs", 30, QM_TYPE_IQ4_XS, .rules = iq4},
    {"mxfp4", 38, QM_TYPE_MXFP4, .rules = common_only},
    {"mxfp4_moe", 38, QM_TYPE_MXFP4, .experts_only = true},
    {"tq3_1s", 43, QM_TYPE_TQ3_1S, .rules = common_only},
    {"tq4_1s", 44, QM_TYPE_TQ4_1S, .rules = common_only},
};

static const struct {
    const char *pattern;
    tensor_role role;
} roles[] = {
    {"output.weight", OUTPUT},          {"*.attn_k.weight", KEY},
    {"*.attn_v.weight", VALUE},         {"*.attn_qkv.weight", VALUE},
    {"*.attn_kv_b.weight", VALUE},      {"*.ffn_down*", DOWN},
    {"*.attn_output.weight", ATTN_OUT}, {"*.attn_q.weight", QUERY},
    {"*.ffn_gate*", GATE_OR_UP},        {"*.ffn_up*", GATE_OR_UP},
    {"*token_embd.weight", EMBEDDING},
};

/* Weights of two or more dimensions that engines do not multiply by, or that are tiny. */
static const char *const never_quantized[] = {
    "*_norm.*",         "*ffn_gate_inp*",          "*conv1d*",
    "*.conv.*",         "*position_embd*",         "token_types.*",
    "*attn_rel_b*",     "*time_mix_first*",        "*time_mix_lerp*",
    "*time_mix_decay*", "*time_mix_[wvag][012].*", "*altup*",
    "*laurel*",         "per_layer_model_proj*",
};

/* For each type with blocks of 256, the type with blocks of 32 that replaces it where a row is not
 * a whole number of blocks. The replacement is at least as precise. */
static const struct {
    qm_type wanted;
    qm_type instead;
} stand_ins[] = {
    {QM_TYPE_Q2_K, QM_TYPE_Q4_0},      {QM_TYPE_Q3_K, QM_TYPE_Q4_0},
    {QM_TYPE_Q4_K, QM_TYPE_Q5_0},      {QM_TYPE_Q5_K, QM_TYPE_Q5_1},
    {QM_TYPE_Q6_K, QM_TYPE_Q8_0},      {QM_TYPE_IQ4_XS, QM_TYPE_IQ4_NL},
    {QM_TYPE_IQ2_XS, QM_TYPE_IQ4_NL},  {QM_TYPE_IQ2_S, QM_TYPE_IQ4_NL},
    {QM_TYPE_IQ3_XXS, QM_TYPE_IQ4_NL}, {QM_TYPE_IQ3_S, QM_TYPE_IQ4_NL},
};

const char *qm_mix_name(size_t index) {
    return index < QM_COUNT(mixes) ? mixes[index].name : NULL;
}

qm_status qm_mix_refuse_read_only(qm_type type) {
    /* Encoding no values fails only for want of an encoder, and says so. */
    return qm_type_readable(type) ? qm_encode_row(type, NULL, 0, NULL) : QM_OK;
}

qm_status qm_mix_find(const char *name, const qm_mix **mix) {
    for (size_t i = 0; i < QM_COUNT(mixes); i++) {
        if (strcasecmp(name, mixes[i].name) == 0) {
            *mix = &mixes[i];
            return QM_OK;
        }
    }
    qm_type type = 0;
    if (qm_type_from_name(name, &type) == QM_OK) {
        QM_TRY(qm_mix_refuse_read_only(type));
    }
    return QM_FAIL(QM_ERR_ARGUMENT, "unknown type '%s'", name);
}

qm_type qm_mix_main_type(const qm_mix *mix) {
    return mix->main_type;
}

bool qm_mix_needs_calibration(const qm_mix *mix) {
    return mix->is_smallest;
}

uint32_t qm_mix_file_type(const qm_mix *mix) {
    return mix->file_type;
}

static bool name_matches(const char *name, const char *pattern) {
    return fnmatch(pattern, name, 0) == 0;
}

bool qm_mix_covers(const qm_gguf_tensor *tensor) {
    return tensor->dims >= 2 && name_matches(tensor->name, "*weight") &&
           !qm_matches_any(tensor->name, never_quantized, QM_COUNT(never_quantized));
}

static tensor_role role_of(const char *name, bool tied) {
    if (tied && name_matches(name, "*token_embd.weight")) {
        return OUTPUT;
    }
    for (size_t i = 0; i < QM_COUNT(roles); i++) {
        if (name_matches(name, roles[i].pattern)) {
            return roles[i].role;
        }
    }
    return OTHER;
}

static uint64_t layer_of(const char *name) {
    static const char prefix[] = "blk.";
    const size_t length = sizeof prefix - 1;
    return strncmp(name, prefix, length) == 0 ? strtoull(name + length, NULL, 10) : 0;
}

static bool holds(condition when, const qm_mix_shape *shape, uint64_t layer) {
    const uint64_t layers = shape->layers;
    switch (when) {
    case ALWAYS:
        return true;
    case FIRST_TWO:
        return layer < 2;
    case FIRST_FOUR:
        return layer < 4;
    case FIRST_SIXTEENTH:
        return layer < layers / 16;
    case FIRST_EIGHTH:
        return layer < layers / 8;
    case MIDDLE:
        return layer >= layers / 8 && layer < 7 * layers / 8;
    case FAVOURED_OF_EIGHT_EXPERTS:
        return holds(EIGHT_EXPERTS, shape, layer) && holds(FAVOURED, shape, layer);
    case FOUR_EXPERTS:
        return shape->experts >= 4;
    case FAVOURED:
        return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
    case SHARED_HEADS:
        return shape->kv_heads > 0 && shape->heads / shape->kv_heads >= 4;
    case LIKE_70B:
        return layers == 80 && shape->kv_heads < shape->heads;
    case EIGHT_EXPERTS:
        return shape->experts == 8;
    }
    return false;
}

static const rule *first_rule(const rule *rules, const qm_mix_shape *shape, const char *name) {
    const tensor_role role = role_of(name, shape->tied);
    for (; rules->role != OTHER; rules++) {
        if (rules->role == role &&
            rules->only != (shape->is_calibrated ? UNCALIBRATED : CALIBRATED) &&
            holds(rules->when, shape, layer_of(name))) {
            return rules;
        }
    }
    return NULL;
}

qm_type qm_mix_choose(const qm_mix *mix, const qm_mix_shape *shape, const qm_gguf_tensor *tensor) {
    if (!qm_mix_covers(tensor)) {
        return tensor->type;
    }
    if (mix->experts_only && tensor->dims < 3) {
        return QM_TYPE_Q8_0;
    }
    if (mix->rules == NULL) {
        return mix->main_type;
    }
    if (role_of(tensor->name, shape->tied) == OUTPUT && tensor->shape[0] % 256 != 0) {
        return QM_TYPE_Q6_K; /* whose stand-in is the widest */
    }
    const rule *found = mix->is_smallest ? NULL : first_rule(common_rules, shape, tensor->name);
    if (found == NULL) {
        found = first_rule(mix->rules, shape, tensor->name);
    }
    return found ? found->type : mix->main_type;
}

static bool fits(qm_type type, uint64_t row_length) {
    const size_t block = qm_type_block_size(type);
    return block == 0 || row_length % block == 0;
}

qm_type qm_mix_fit(qm_type wanted, uint64_t row_length) {
    if (fits(wanted, row_length)) {
        return wanted;
    }
    for (size_t i = 0; i < QM_COUNT(stand_ins); i++) {
        if (stand_ins[i].wanted == wanted && fits(stand_ins[i].instead, row_length)) {
            return stand_ins[i].instead;
        }
    }
    return QM_TYPE_F16;
}
