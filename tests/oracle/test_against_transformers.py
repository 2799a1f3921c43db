"""Imported checkpoints give the logits that transformers does, in qmill and in llama.cpp."""

import io
import random

import pytest
from support.checkpoints import write_folder
from support.logits import llama_cpp_logits, qmill_logits
from support.models import Model, nmse
from support.random_checkpoints import SHAPE, TEXT, logits_of, make_model, save
from support.tools import require_module

SCALED = {"rope_theta": 5e4, "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = SCALED | {"rope_type": "yarn"}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
SMOLLM3 = {"num_hidden_layers": 9, "pad_token_id": None, "bos_token_id": 0, "eos_token_id": 0}
VARIANTS = {
    "llama": ("llama", {}),
    "tied": ("llama", {"tie_word_embeddings": True, "head_dim": 32}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama3": ("llama", {"rope_parameters": LLAMA3}),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}),
    "yarn": ("llama", {"rope_parameters": YARN}),
    "yarn-magnitude": ("llama", {"rope_parameters": YARN | {"attention_factor": 1.4}}),
    "mistral": ("mistral", {"sliding_window": 128}),
    "mixtral": ("mixtral", {"num_local_experts": 4}),
    "qwen2": ("qwen2", {}),
    "qwen2-yarn": ("qwen2", {"rope_parameters": YARN}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "qwen3moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "smollm3": ("smollm3", SMOLLM3),
    "smollm3-yarn": ("smollm3", SMOLLM3 | {"rope_parameters": YARN, "tie_word_embeddings": False}),
}

SLIDING, FULL = "sliding_attention", "full_attention"
WINDOW = {"sliding_window": 20, "num_hidden_layers": 4, "max_position_embeddings": 1024}
ALTERNATING = WINDOW | {"layer_types": [SLIDING, FULL, FULL, SLIDING], "head_dim": 16}
QWEN_WINDOW = WINDOW | {"use_sliding_window": True}
# In a long text some token's routing is a near tie, which the F16 cache's rounding would decide.
EVERY_EXPERT = EXPERTS | {"num_experts": 2, "norm_topk_prob": True}
WINDOWED = {
    "mistral": ("mistral", WINDOW),
    "ministral": ("ministral", ALTERNATING),
    "qwen2": ("qwen2", QWEN_WINDOW | {"max_window_layers": 2}),
    "qwen3": ("qwen3", QWEN_WINDOW | ALTERNATING),
    "qwen3moe": ("qwen3_moe", QWEN_WINDOW | EVERY_EXPERT),
    "mixtral": ("mixtral", WINDOW | {"num_local_experts": 2}),
    "smollm3": ("smollm3", QWEN_WINDOW | SMOLLM3),
}


@pytest.fixture
def save_model(tmp_path):
    return lambda model_type, settings: save(make_model(model_type, settings), tmp_path)


@pytest.fixture(params=VARIANTS)
def random_model(request, save_model):
    return save_model(*VARIANTS[request.param])


def test_qmill_runs_an_import_as_transformers_does(qmill, quantize, random_model, tmp_path):
    ids = list(TEXT.encode())
    logits = qmill_logits(qmill, quantize(tmp_path), ids)
    assert nmse(logits, logits_of(random_model, ids)) < 1e-5


def test_llama_cpp_runs_an_import_as_transformers_does(llama_cpp, quantize, random_model, tmp_path):
    ids, logits = llama_cpp_logits(llama_cpp, quantize(tmp_path), TEXT)
    assert nmse(logits, logits_of(random_model, ids)) < 1e-5


@pytest.mark.parametrize("window", [20, 300])
@pytest.mark.parametrize("name", WINDOWED)
def test_qmill_slides_as_transformers_does(qmill, quantize, save_model, tmp_path, name, window):
    model_type, settings = WINDOWED[name]
    model = save_model(model_type, settings | {"sliding_window": window})
    ids = random.Random(1).choices(range(SHAPE["vocab_size"]), k=700)
    path, wanted = quantize(tmp_path), logits_of(model, ids)
    for batch in (1, 100):
        assert nmse(qmill_logits(qmill, path, ids, "-b", batch), wanted) < 1e-4


@pytest.mark.parametrize("name", WINDOWED)
def test_llama_cpp_ignores_the_window(llama_cpp, quantize, save_model, tmp_path, name):
    """The manual says so."""
    model_type, settings = WINDOWED[name]
    save_model(model_type, settings)
    ids, logits = llama_cpp_logits(llama_cpp, quantize(tmp_path), TEXT)
    assert len(ids) > 2 * settings["sliding_window"]
    without_window = save_model(model_type, settings | {"sliding_window": len(ids)})
    assert nmse(logits, logits_of(without_window, ids)) < 1e-5


def test_the_demo_model_agrees_with_transformers(qmill, demo_folder, demo_model):
    torch, transformers = require_module("torch"), require_module("transformers")
    ids = transformers.AutoTokenizer.from_pretrained(demo_folder)(TEXT).input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(demo_folder, dtype=torch.float32)
    wanted = logits_of(model, ids)
    for batch in (1, len(ids)):
        assert nmse(qmill_logits(qmill, demo_model("f16"), ids, "-b", batch), wanted) < 1e-5


def test_an_imported_sentencepiece_model_gives_its_own_tokens(qmill, quantize, tmp_path):
    sentencepiece = require_module("sentencepiece")
    chooser = random.Random(1)
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(" ".join(chooser.choices(TEXT.split(), k=8)) for _ in range(200)),
        model_writer=trained,
        model_type="bpe",
        vocab_size=350,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    folder = write_folder(tmp_path / "model", Model(vocab_size=352))
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer.model").write_bytes(trained.getvalue())
    text = f"{TEXT}  Déjà vu\n"
    (tmp_path / "text").write_text(text, encoding="utf-8")
    ids = qmill("tokenize", "-m", quantize(folder), "-f", tmp_path / "text").split()
    wanted = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue()).encode(text)
    assert list(map(int, ids)) == wanted
