"""Random tokenizer.json files: an import gives the tokens of `tokenizers`, or says what it lost."""

import json
import random

import pytest
import tokenizers
from support.checkpoints import write_folder, write_json
from support.models import Model
from support.text import tokenize, varied_text
from tokenizers import normalizers, pre_tokenizers, processors

VOCAB_SIZE = 704
ADDED = ["<s>", "</s>", "<|a|>", "[b]", "<c>"]
CORPUS = [varied_text(seed, 40) for seed in range(100)]


def byte_level(chooser):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=chooser.random() < 0.5))
    steps = [pre_tokenizers.Digits(individual_digits=True)] * chooser.randint(0, 1)
    last = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last])
    return tokenizer, {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}


def sentencepiece_style(chooser):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
    scheme = chooser.choice(["always", "first", "never", "normalizer", "bare normalizer"])
    if "normalizer" in scheme:
        steps = [normalizers.Prepend("▁")] * (scheme == "normalizer")
        tokenizer.normalizer = normalizers.Sequence([*steps, normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    bytes_ = [f"<0x{byte:02X}>" for byte in range(256)]
    return tokenizer, {"special_tokens": bytes_, "limit_alphabet": 60}


def random_tokenizer(chooser):
    trainee, options = chooser.choice([byte_level, sentencepiece_style])(chooser)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=690, show_progress=False, **options)
    trainee.train_from_iterator(CORPUS, trainer)
    described = json.loads(trainee.to_str()) | {"added_tokens": []}
    del described["model"]["merges"][::9]
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(described))
    for text in ADDED:
        flags = {flag: chooser.random() < 0.3 for flag in ("lstrip", "rstrip")}
        flags |= {flag: chooser.random() < 0.03 for flag in ("single_word", "normalized")}
        special = text in ADDED[:2] or chooser.random() < 0.5
        tokenizer.add_tokens([tokenizers.AddedToken(text, special=special, **flags)])
    frame = chooser.choice([None, "<s> $A", "$A </s>", "<s> $A </s>"])
    if frame:
        ids = [(text, tokenizer.token_to_id(text)) for text in ADDED[:2]]
        tokenizer.post_processor = processors.TemplateProcessing(frame, special_tokens=ids)
    return tokenizer


@pytest.mark.parametrize("seed", range(40))
def test_an_import_tokenizes_as_tokenizers_does(qmill, tmp_path, seed):
    oracle = random_tokenizer(random.Random(seed))
    folder = write_folder(tmp_path / "model", Model(vocab_size=VOCAB_SIZE, layers=1))
    oracle.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"bos_token": "<s>", "eos_token": "</s>"})
    result = qmill.attempt("quantize", folder, tmp_path / "model.gguf", "f32")
    assert result.returncode == 0, result.stderr

    added = oracle.get_added_tokens_decoder().values()
    if b"warning" in result.stderr:
        lost = [flag for flag in ("single_word", "normalized") if flag.encode() in result.stderr]
        assert lost and all(any(getattr(token, flag) for token in added) for flag in lost)
        return
    for start in ["", " ", "a", "<s>", " <c> "]:
        text = start + varied_text(seed, 400, ADDED * 3)
        ours = tokenize(qmill, tmp_path / "model.gguf", text, "--parse-special", "--add-special")
        assert ours == oracle.encode(text).ids
