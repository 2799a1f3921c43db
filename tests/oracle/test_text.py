"""The demo model's tokens, prompts, answers and perplexity, against other implementations."""

import json
from pathlib import Path

import pytest
from support.text import conversation, english, tokenize, tokenize_chat, varied_text
from support.tools import require_module


def test_tokens_agree_with_tokenizers(qmill, demo_folder, demo_model):
    oracle = require_module("tokenizers").Tokenizer.from_file(str(demo_folder / "tokenizer.json"))
    hard = varied_text(1, 30000, ["<|im_start|>", "<|im_end|>", "<repo_name>", "<|im", "\x04"])
    for text in [english(), Path(__file__).read_text(), hard]:
        oracle.encode_special_tokens = False
        ours = tokenize(qmill, demo_model("q4_k_m"), text, "--parse-special")
        assert ours == oracle.encode(text).ids
        oracle.encode_special_tokens = True
        assert tokenize(qmill, demo_model("q4_k_m"), text) == oracle.encode(text).ids


def test_chat_prompts_agree_with_transformers(qmill, demo_folder, demo_model):
    oracle = require_module("transformers").AutoTokenizer.from_pretrained(demo_folder)
    for messages in [
        conversation("Why is the sky blue?"),
        conversation("\n  Add 12 and 30. ", system="Answer in French."),
        conversation("Hi", "Hello! 😀\n", "Say it again."),
    ]:
        expected = oracle.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True
        )
        assert tokenize_chat(qmill, demo_model("q4_k_m"), messages) == expected["input_ids"]


def test_the_demo_model_answers_a_question(qmill, demo_model):
    question = "What is the capital of France?"
    assert "Paris" in qmill("run", "-m", demo_model("q4_k_m"), "-p", question, "--temp", 0)


@pytest.mark.at_even_seeds
def test_perplexity_is_within_half_a_percent_of_llama_cpp(qmill, stock_perplexity):
    arguments, theirs = stock_perplexity
    ours = json.loads(qmill("perplexity", *arguments, "-o", "json"))
    assert ours["scored_tokens"] == 255 * arguments[-1]
    print(f"perplexity: qmill {ours['perplexity']:.4f}, llama.cpp {theirs:.4f}")
    assert ours["perplexity"] == pytest.approx(theirs, rel=0.005)
