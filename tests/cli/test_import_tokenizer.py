"""qmill quantize on Hugging Face folders: vocabularies, special tokens and chat templates."""

import json

import pytest
from gguf import TokenType
from support.checkpoints import edit_json, pre_tokenizer, sentencepiece_model, write_json
from support.models import MERGES, bpe_tokens, read_metadata

END_OF_TEXT, IM_START, IM_END = range(len(bpe_tokens()), len(bpe_tokens()) + 3)
PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
PIECES += ["ab", "▁ab", "▁", "a", "b", "\0"]
PIECE_KINDS = [TokenType.UNKNOWN] + [TokenType.CONTROL] * 2 + [TokenType.BYTE] * 256
PIECE_KINDS += [TokenType.NORMAL] * 6
MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}


@pytest.fixture
def imported(quantize, folder):
    """Imports the folder, and returns its tokenizer's metadata by the keys' last words."""

    def run():
        entries = read_metadata(quantize(folder)).items()
        return {key.split(".")[-1]: value for key, value in entries if key.startswith("tokenizer.")}

    return run


def edit_model(folder, **changes):
    path = folder / "tokenizer.json"
    edit_json(path, model=json.loads(path.read_text(encoding="utf-8"))["model"] | changes)


@pytest.mark.parametrize("name", ["gpt-2", "smollm", "llama-bpe", "smaug-bpe", "qwen2"])
def test_a_pre_tokenizer_is_known_by_its_structure(imported, folder, name):
    edit_model(folder, ignore_merges=name == "llama-bpe")
    edit_json(folder / "tokenizer.json", pre_tokenizer=pre_tokenizer(name))
    assert imported()["pre"] == name


def test_merges_may_be_spelled_as_pairs(imported, folder):
    edit_model(folder, merges=[merge.split() for merge in MERGES])
    assert imported()["merges"] == MERGES


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ({"pre_tokenizer": pre_tokenizer("gpt-2") | {"add_prefix_space": True}}, "add_prefix"),
        (
            {"pre_tokenizer": json.loads(json.dumps(pre_tokenizer("qwen2")).replace("'s|", ""))},
            "Split",
        ),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "Whitespace"),
        ({"model": {"type": "Unigram", "vocab": []}}, "'Unigram'"),
        ({"model": {"vocab": {"a": 0, "b": 0}, "merges": []}}, "no id of its own"),
        ({"model": {"vocab": {"a": 288}, "merges": []}}, "vocab_size is 288"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a a"]}}, "'aa', which is not a token"),
        ({"model": {"vocab": {"a": 0}, "merges": ["ab"]}}, 'merge: "ab"'),
    ],
)
def test_an_unknown_or_broken_tokenizer_is_refused_by_name(refusal, folder, changes, words):
    edit_json(folder / "tokenizer.json", **changes)
    assert words in refusal(folder)


def test_special_tokens_are_gathered_from_every_file(imported, folder):
    frame = [{"SpecialToken": {"id": "<|im_start|>"}}, {"Sequence": {"id": "A"}}]
    steps = [{"type": "ByteLevel"}, {"type": "TemplateProcessing", "single": frame}]
    edit_json(folder / "tokenizer.json", post_processor={"type": "Sequence", "processors": steps})
    edit_json(
        folder / "tokenizer_config.json",
        added_tokens_decoder={"280": {"content": "<think>"}, "999": {"content": "<pad>"}},
        model_max_length=10**30,
    )
    write_json(folder / "special_tokens_map.json", {"pad_token": {"content": "<think>"}})
    write_json(folder / "generation_config.json", {"eos_token_id": [IM_END, END_OF_TEXT]})
    found = imported()
    ids = [found[f"{role}_token_id"] for role in ("bos", "eos", "eot", "padding")]
    assert ids == [IM_START, IM_END, END_OF_TEXT, 280]
    assert found["add_bos_token"] and not found["add_eos_token"]
    assert found["token_type"][280] == TokenType.USER_DEFINED


@pytest.mark.parametrize("ids", ["265", [267, "265"]])
def test_an_end_token_in_quotes_is_not_passed_over(refusal, folder, ids):
    write_json(folder / "generation_config.json", {"eos_token_id": ids})
    assert "generation_config.json: 'eos_token_id' must be" in refusal(folder)


def test_the_default_of_several_templates_is_taken(imported, folder):
    templates = [{"name": name, "template": f"for {name}"} for name in ("default", "tool_use")]
    edit_json(folder / "tokenizer_config.json", chat_template=templates)
    assert imported()["chat_template"] == "for default"


def test_a_template_file_comes_first_and_loses_its_bom_and_crlf(imported, folder):
    (folder / "chat_template.jinja").write_bytes(b"\xef\xbb\xbf[INST]\r\n")
    assert imported()["chat_template"] == "[INST]\n"


@pytest.mark.parametrize(
    ("normalizer", "splitter", "prefix"),
    [
        ([{"type": "Prepend", "prepend": "▁"}, MARK_SPACES], None, True),
        ([MARK_SPACES], None, False),
        ([], METASPACE, True),
        ([], METASPACE | {"prepend_scheme": "never"}, False),
    ],
)
def test_sentencepiece_comes_from_tokenizer_json(imported, folder, normalizer, splitter, prefix):
    edit_json(
        folder / "tokenizer.json",
        normalizer={"type": "Sequence", "normalizers": normalizer},
        pre_tokenizer=splitter,
        added_tokens=[{"id": i, "content": PIECES[i], "special": True} for i in range(3)],
    )
    vocab = {piece: i for i, piece in enumerate(PIECES)}
    edit_model(folder, vocab=vocab, merges=["a b", "▁ ab"], byte_fallback=True, unk_token="<unk>")
    found = imported()
    assert (found["model"], found["add_space_prefix"]) == ("llama", prefix)
    assert found["tokens"][: len(PIECES)] == PIECES
    assert found["token_type"][: len(PIECES)] == PIECE_KINDS
    assert found["scores"][vocab["ab"]] > found["scores"][vocab["▁ab"]]


def test_sentencepiece_comes_from_tokenizer_model(imported, folder):
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer.model").write_bytes(sentencepiece_model(PIECES, PIECE_KINDS))
    write_json(folder / "added_tokens.json", {"<|im_end|>": len(PIECES)})
    found = imported()
    assert found["tokens"][: len(PIECES) + 1] == [*PIECES, "<|im_end|>"]
    assert found["token_type"][: len(PIECES)] == PIECE_KINDS
    assert found["scores"][:4] == [0, -1, -2, -3]
    assert found["eos_token_id"] == len(PIECES)
    assert found["add_bos_token"] and found["add_space_prefix"]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (sentencepiece_model(PIECES, PIECE_KINDS, algorithm=1), "unigram"),
        (sentencepiece_model(PIECES, PIECE_KINDS)[:500], "truncated"),
    ],
    ids=["unigram", "truncated"],
)
def test_an_unusable_tokenizer_model_is_refused(refusal, folder, contents, words):
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer.model").write_bytes(contents)
    assert words in refusal(folder)
