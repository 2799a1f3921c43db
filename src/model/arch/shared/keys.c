#include "model/arch/shared/keys.h"

#include "model/arch/arch.h"
#include "model/limits.h"

#define FIELD(name) offsetof(qm_config, name)

const qm_plain_key qm_plain_keys[] = {
    {"embedding_length", FIELD(width), 0, 1, QM_MAX_WIDTH},
    {"context_length", FIELD(trained_context), 0, 0, INT32_MAX},
    {"attention.layer_norm_rms_epsilon", FIELD(norm_epsilon), .least = 1},

    {"embedding_scale", FIELD(embedding_scale), QM_HAS_SCALES},
    {"attention.scale", FIELD(attention_scale), QM_HAS_SCALES},
    {"residual_scale", FIELD(residual_scale), QM_HAS_SCALES},
    {"logit_scale", FIELD(logit_divisor), QM_HAS_SCALES},
    {"final_logit_softcapping", FIELD(logit_cap), QM_HAS_LOGIT_CAP},
    {"attention.temperature_scale", FIELD(temperature), QM_HAS_TEMPERATURE},

    {"expert_count", FIELD(experts), QM_HAS_EXPERTS, 0, QM_MAX_EXPERTS},
    {"expert_used_count", FIELD(experts_used), QM_HAS_EXPERTS, 0, QM_MAX_EXPERTS},
    {"expert_feed_forward_length", FIELD(expert_width), QM_HAS_EXPERTS, 0, QM_MAX_WIDTH},
    {"expert_shared_count", FIELD(shared_experts), QM_HAS_SHARED_EXPERT, 0, 16},
    {"expert_shared_feed_forward_length", FIELD(shared_width), QM_HAS_SHARED_EXPERT, 0,
     QM_MAX_WIDTH},
    {"expert_weights_scale", FIELD(expert_scale), QM_HAS_SIGMOID_ROUTER},
    {"leading_dense_block_count", FIELD(dense_layers), QM_HAS_SIGMOID_ROUTER, 0, QM_MAX_LAYERS},

    {"shortconv.l_cache", FIELD(taps), QM_HAS_CONVOLUTION, 2, QM_MAX_TAPS},
    {"ssm.conv_kernel", FIELD(taps), QM_HAS_DELTA_NET, 2, QM_MAX_TAPS},
    {"ssm.group_count", FIELD(delta_key_heads), QM_HAS_DELTA_NET, 1, QM_MAX_HEADS},
    {"ssm.time_step_rank", FIELD(delta_value_heads), QM_HAS_DELTA_NET, 1, QM_MAX_HEADS},
    {"ssm.state_size", FIELD(delta_head_size), QM_HAS_DELTA_NET, 1, QM_MAX_HEAD_SIZE},
    {"full_attention_interval", FIELD(attention_interval), QM_HAS_DELTA_NET, 0, QM_MAX_LAYERS},

    {"embedding_length_per_layer_input", FIELD(layer_input_size), QM_HAS_LAYER_VARIETY, 0,
     QM_MAX_WIDTH},
    {"attention.shared_kv_layers", FIELD(shared_kv_layers), QM_HAS_LAYER_VARIETY, 0, QM_MAX_LAYERS},
    {"nextn_predict_layers", FIELD(prediction_layers), QM_HAS_PREDICTION, 0, QM_MAX_LAYERS},
    {NULL},
};
