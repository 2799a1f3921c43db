"""Settings of transformers for the architectures that are more than a Llama."""

from dataclasses import dataclass, field

from support.random_checkpoints import SHAPE, make_model


@dataclass
class Case:
    model_type: str
    settings: dict
    left_out: list = field(default_factory=list)  # changes to the settings, each of one feature


def rope(**parameters):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4} | parameters}


def layers(pattern):
    kinds = {"s": "sliding_attention", "f": "full_attention", "l": "linear_attention", "c": "conv"}
    return {"num_hidden_layers": len(pattern), "layer_types": [kinds[kind] for kind in pattern]}


IDS_IN_RANGE = {"pad_token_id": None, "bos_token_id": 0, "eos_token_id": 0}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 32}
NO_WINDOW = {"sliding_window": 1000}
SILU = {"hidden_activation": "silu"}

GRANITE = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.4,
    "logits_scaling": 5.0,
}
MINISTRAL = YARN | {"llama_4_scaling_beta": 0.3, "mscale": 1.0, "mscale_all_dim": 1.0}
LONG_ROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0] * 6,
    "long_factor": [1.0, 1.5, 2.0, 3.0, 5.0, 8.0],
    "partial_rotary_factor": 0.75,
}
GEMMA = {"head_dim": 32, "sliding_window": 20, "final_logit_softcapping": 3.0}
GEMMA3_ROPES = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e3},
}
GEMMA3 = GEMMA | layers("sssssfs") | {"query_pre_attn_scalar": 24, "rope_parameters": GEMMA3_ROPES}
GEMMA4 = GEMMA | {"global_head_dim": 64, "hidden_size_per_layer_input": 0}
GEMMA4_SMALL = {
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": SHAPE["vocab_size"],
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
GEMMA4_LARGE = {
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
}
GPT_OSS = {"head_dim": 32, "sliding_window": 20, "num_local_experts": 4, "num_experts_per_tok": 2}
GLM = {
    "head_dim": 32,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "routed_scaling_factor": 2.5,
    "attention_bias": True,
    "use_qk_norm": True,
    "num_hidden_layers": 3,
}
QWEN35 = layers("lllfl") | {
    "head_dim": 32,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
QWEN35_EXPERTS = {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 64,
}
ONE_EXPERT = {"num_experts_per_tok": 1}
WHOLE_ROPE = rope(partial_rotary_factor=1.0)

CASES = {
    "granite": Case("granite", GRANITE, [{key: 1.0} for key in GRANITE]),
    "mistral3": Case(
        "ministral3",
        rope(**MINISTRAL) | {"head_dim": 32},
        [rope(**MINISTRAL | {"llama_4_scaling_beta": 0.0}), rope(**MINISTRAL | {"factor": 1.0})],
    ),
    "phi3": Case("phi3", {"original_max_position_embeddings": 256}, [rope(rope_theta=1e5)]),
    "phi3-long": Case(
        "phi3",
        rope(**LONG_ROPE) | {"original_max_position_embeddings": 32},
        [rope(**LONG_ROPE | {"long_factor": [1.0] * 6}), rope(**LONG_ROPE, attention_factor=1.0)],
    ),
    "lfm2": Case("lfm2", layers("ccfcf") | {"block_multiple_of": 32}),
    "gemma3": Case(
        "gemma3_text",
        GEMMA3,
        [
            NO_WINDOW,
            SILU,
            {"final_logit_softcapping": None},
            {"query_pre_attn_scalar": 32},
            {"rope_parameters": dict.fromkeys(GEMMA3_ROPES, GEMMA3_ROPES["full_attention"])},
        ],
    ),
    "gemma4": Case(
        "gemma4_text",
        GEMMA4 | layers("ssf"),
        [NO_WINDOW, SILU, {"final_logit_softcapping": None}],
    ),
    "gemma4-small": Case(
        "gemma4_text",
        GEMMA4 | layers("ssfsf") | GEMMA4_SMALL,
        [{"num_kv_shared_layers": 0}, {"hidden_size_per_layer_input": 0}],
    ),
    "gemma4-large": Case(
        "gemma4_text",
        GEMMA4 | layers("sf") | GEMMA4_LARGE,
        [{"attention_k_eq_v": False}, {"enable_moe_block": False}, {"top_k_experts": 1}],
    ),
    "gpt-oss": Case(
        "gpt_oss",
        GPT_OSS | rope(**YARN, truncate=False),
        [NO_WINDOW, ONE_EXPERT, rope(**YARN, truncate=True)],
    ),
    "glm4moe": Case(
        "glm4_moe",
        GLM,
        [{"routed_scaling_factor": 1.0}, {"norm_topk_prob": False}, ONE_EXPERT, WHOLE_ROPE],
    ),
    "qwen35": Case("qwen3_5_text", QWEN35, [WHOLE_ROPE]),
    "qwen35moe": Case("qwen3_5_moe_text", QWEN35 | QWEN35_EXPERTS, [ONE_EXPERT]),
}


def make(name, changes=None):
    return make_model(CASES[name].model_type, IDS_IN_RANGE | CASES[name].settings | (changes or {}))
