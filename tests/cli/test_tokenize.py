"""qmill tokenize, against `tokenizers`, `sentencepiece` and llama.cpp's own cases."""

import io
import json
import random

import pytest
import sentencepiece
import tokenizers
from gguf import TokenType
from support.models import MERGES, bpe_tokens
from support.text import tokenize, varied_text, write_vocabulary
from support.usage import measured
from tokenizers import pre_tokenizers

CORPUS = [varied_text(seed, 60) for seed in range(300)]
ADDED = ["<|end|>", "<think>", "<think>>", "<thin"]  # one control token, then user-defined ones
TEXTS = ["", " ", "a  ", *(varied_text(seed, 3000, ADDED) for seed in range(1000, 1003))]


CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
START, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
CAPITAL, SMALL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def splitter(*choices):
    return pre_tokenizers.Split(tokenizers.Regex("|".join([*choices, SPACES])), "isolated")


def llama3_splitter(digits, letters=r"\p{L}", word=r"\p{L}"):
    return splitter(CONTRACTION, f"{START}{word}+", digits, rf" ?[^\s{letters}\p{{N}}]+[\r\n]*")


def cased_splitter(digits, ending=""):
    words = [f"{START}{CAPITAL}*{SMALL}+{ending}", f"{START}{CAPITAL}+{SMALL}*{ending}"]
    return splitter(*words, digits, r" ?[^\s\p{L}\p{N}]+[\r\n/]*")


def byte_level(split):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=split)


PRE_TOKENIZERS = {
    "gpt-2": [byte_level(True)],
    "smollm": [pre_tokenizers.Digits(individual_digits=True), byte_level(True)],
    "llama-bpe": [llama3_splitter(r"\p{N}{1,3}"), byte_level(False)],
    "smaug-bpe": [llama3_splitter(r"\p{N}{1,3}"), byte_level(False)],
    "qwen2": [llama3_splitter(r"\p{N}"), byte_level(False)],
    "qwen35": [llama3_splitter(r"\p{N}", r"\p{L}\p{M}", r"[\p{L}\p{M}]"), byte_level(False)],
    "glm4": [llama3_splitter(r"\p{N}{1,3}"), byte_level(False)],
    "tekken": [cased_splitter(r"\p{N}"), byte_level(False)],
    "gpt-4o": [cased_splitter(r"\p{N}{1,3}", CONTRACTION + "?"), byte_level(False)],
}
WHOLE_WORDS = ["llama-bpe", "glm4", "tekken", "gpt-4o"]


@pytest.fixture(scope="module")
def trained_bpe():
    """Trained with no splitting, so that a wrong cut between words changes the tokens."""
    trainee = tokenizers.Tokenizer(tokenizers.models.BPE())
    trainee.pre_tokenizer = byte_level(False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=2500, initial_alphabet=alphabet)
    trainee.train_from_iterator(CORPUS, trainer)
    model = json.loads(trainee.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    merges = [tuple(merge) for merge in model["merges"]]
    # Without some of the merges, a whole word can be a token that no merges lead to.
    return tokens, [merge for rank, merge in enumerate(merges) if rank % 7]


@pytest.mark.parametrize("pre", PRE_TOKENIZERS)
def test_bpe_agrees_with_tokenizers(qmill, tmp_path, trained_bpe, pre):
    tokens, merges = trained_bpe
    ids = {token: i for i, token in enumerate(tokens)}
    oracle = tokenizers.Tokenizer(
        tokenizers.models.BPE(ids, merges, ignore_merges=pre in WHOLE_WORDS)
    )
    oracle.pre_tokenizer = pre_tokenizers.Sequence(PRE_TOKENIZERS[pre])
    oracle.add_special_tokens(ADDED[:1])
    oracle.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in ADDED[1:]])
    kinds = [TokenType.NORMAL] * len(tokens) + [TokenType.CONTROL] + [TokenType.USER_DEFINED] * 3
    model = write_vocabulary(
        tmp_path / "bpe.gguf",
        model="gpt2",
        pre=pre,
        tokens=tokens + ADDED,
        token_type=kinds,
        merges=[" ".join(merge) for merge in merges],
    )
    for text in TEXTS:
        oracle.encode_special_tokens = False
        assert tokenize(qmill, model, text, "--parse-special") == oracle.encode(text).ids
        oracle.encode_special_tokens = True
        assert tokenize(qmill, model, text) == oracle.encode(text).ids


def train_sentencepiece(**options):
    proto = io.BytesIO()
    settings = {
        "model_type": "bpe",
        "vocab_size": 900,
        "byte_fallback": True,
        "character_coverage": 0.98,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "num_threads": 1,
        "minloglevel": 2,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=proto, **settings | options
    )
    return sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())


def write_sentencepiece(path, oracle, **entries):
    def kind(token):
        tests = {
            TokenType.UNKNOWN: oracle.is_unknown,
            TokenType.CONTROL: oracle.is_control,
            TokenType.BYTE: oracle.is_byte,
        }
        return next((name for name, test in tests.items() if test(token)), TokenType.NORMAL)

    ids = range(oracle.vocab_size())
    return write_vocabulary(
        path,
        model="llama",
        tokens=[oracle.id_to_piece(token) for token in ids],
        scores=[oracle.get_score(token) for token in ids],
        token_type=[kind(token) for token in ids],
        **entries,
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"add_dummy_prefix": False}, {"byte_fallback": False}, {"split_by_whitespace": False}],
    ids=str,
)
def test_sentencepiece_agrees_with_its_library(qmill, tmp_path, options):
    oracle = train_sentencepiece(**options)
    prefix = options.get("add_dummy_prefix")
    model = write_sentencepiece(tmp_path / "spm.gguf", oracle, add_space_prefix=prefix)
    for text in [*TEXTS, "<s>▁a▁ b</s>"]:
        assert tokenize(qmill, model, text) == oracle.encode(text)


def test_sentencepiece_starts_afresh_after_a_special_token(qmill, tmp_path):
    oracle = train_sentencepiece()
    model = write_sentencepiece(tmp_path / "spm.gguf", oracle)
    expected = [1, *oracle.encode("the"), 2, *oracle.encode("fox")]
    assert tokenize(qmill, model, "the</s>fox", "--parse-special", "--add-special") == expected


def test_llama_cpp_cases_pass(qmill, golden):
    models = [path.with_suffix("") for path in (golden / "vocab").glob("*.gguf.inp")]
    assert models
    for model in models:
        texts = model.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
        lines = model.with_suffix(".gguf.out").read_text().splitlines()
        assert len(texts) > 40
        for text, line in zip(texts, lines, strict=True):
            wanted = [int(token) for token in line.split()]
            assert tokenize(qmill, model, text) == wanted, (model.name, text)


def write_small_bpe(folder, **changes):
    entries = {"model": "gpt2", "pre": "gpt-2", "tokens": bpe_tokens(), "merges": MERGES}
    return write_vocabulary(folder / "small.gguf", **entries | changes)


@pytest.mark.parametrize("pre", PRE_TOKENIZERS)
def test_no_byte_is_lost(qmill, tmp_path, pre):
    model = write_small_bpe(tmp_path, pre=pre, merges=["x y"], tokens=[*bpe_tokens(), "xy"])
    data = random.Random(1).randbytes(20000).replace(b"x", b"") + b"\xed\xa0\x80\xc0\x80\xf0\x9f"
    pieces = [bytes([byte]) for byte in range(256)]
    pieces += [token.replace("Ġ", " ").encode() for token in bpe_tokens()[256:]]
    assert b"".join(pieces[token] for token in tokenize(qmill, model, data)) == data


@pytest.mark.parametrize("unit", [b"l", b" ", b" \n", b"\xff", b"<|"], ids=repr)
@pytest.mark.parametrize("scheme", ["gpt2", "llama"])
def test_a_huge_word_takes_no_quadratic_time(qmill, tmp_path, scheme, unit):
    tokens = [*bpe_tokens(), "▁", "▁▁", "<|end|>"]
    model = write_small_bpe(tmp_path, model=scheme, pre="qwen2", tokens=tokens)
    (tmp_path / "word").write_bytes(unit * 1_000_000)
    result, _, seconds = measured(qmill.path, "tokenize", "-m", model, "-f", tmp_path / "word")
    assert result.returncode == 0
    assert len(result.stdout.splitlines()) > 1  # the tokens, then the cost
    assert seconds < 30  # of CPU time; a quadratic merge takes hours


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({}, [97]),
        ({"pre": "llama3"}, [1, 97]),
        ({"pre": "llama3", "add_bos_token": False}, [97]),
        ({"add_bos_token": True, "add_eos_token": True}, [1, 97, 2]),
    ],
)
def test_bos_and_eos_come_only_when_model_and_user_ask(qmill, tmp_path, entries, expected):
    model = write_small_bpe(tmp_path, bos_token_id=1, eos_token_id=2, **entries)
    assert tokenize(qmill, model, "a", "--add-special") == expected
    assert qmill("tokenize", "-m", model, "-p", "a") == "97\n"


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"model": "bert"}, "tokenizer 'bert' is not supported"),
        ({"model": "no_vocab"}, "'qmill bench' and 'qmill logits' accept it"),
        ({"model": None}, "no metadata 'tokenizer.ggml.model'"),
        ({"pre": "hieratic"}, "pre-tokenizer 'hieratic'"),
        ({"pre": None}, "does not name its pre-tokenizer"),
        ({"tokens": None}, "no metadata 'tokenizer.ggml.tokens'"),
        ({"tokens": [1, 2]}, "not an array of strings"),
        ({"tokens": ["a" * 3000]}, "3000 bytes long"),
        ({"merges": None}, "no metadata 'tokenizer.ggml.merges'"),
        ({"merges": ["h e", "hello"]}, "merge 1, 'hello'"),
        ({"merges": ["x y"]}, "merge 0, 'x y'"),
        ({"token_type": [1, 1]}, "2 values for 265 tokens"),
        ({"token_type": [9] * 265}, "unknown token_type 9"),
        ({"token_type": ["a"] * 265}, "tokenizer.ggml.token_type"),
        ({"eos_token_id": 265}, "eos_token_id is 265"),
        ({"add_bos_token": True}, "names no such token"),
        ({"model": "llama", "scores": [float("nan")] * 265}, "is NaN"),
    ],
)
def test_an_unknown_or_corrupt_tokenizer_is_refused(qmill, tmp_path, entries, words):
    assert words in qmill.fails("tokenize", "-m", write_small_bpe(tmp_path, **entries), "-p", "a")


def test_the_text_must_be_given_once_and_be_readable(qmill, tmp_path):
    command = ["tokenize", "-m", write_small_bpe(tmp_path)]
    assert "either" in qmill.fails(*command, code=2)
    assert "needs --chat" in qmill.fails(*command, "-p", "a", "-p", "b", code=2)
    assert "No such file" in qmill.fails(*command, "-f", tmp_path / "absent")
    assert "Is a directory" in qmill.fails(*command, "-f", tmp_path)
