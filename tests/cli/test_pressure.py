"""Commands with little memory, and with input that must be refused early."""

import resource

import pytest
from support.build import BUILD, cmake_setting
from support.models import Model
from support.usage import measured

MIB = 1 << 20


@pytest.fixture(scope="module")
def hungry_model(tmp_path_factory):
    """Its cache takes 16 KiB for each token."""
    model = Model(layers=16, width=256, heads=1, kv_heads=1, tokenizer="bpe", matrix_type="q8_0")
    return model.write(tmp_path_factory.mktemp("hungry") / "model.gguf")


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    model = Model(layers=1, width=256, ffn_width=32768, tokenizer="bpe", matrix_type="q8_0")
    return model.write(tmp_path_factory.mktemp("large") / "model.gguf")


def capped(mebibytes):
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB,) * 2)


needs_address_space = pytest.mark.skipif(
    bool(cmake_setting(BUILD, "QMILL_SANITIZE")), reason="sanitizers map terabytes"
)


@needs_address_space
def test_what_runs_under_a_cap_on_memory_runs_under_any_larger_one(qmill, hungry_model):
    command = ["run", "-m", hungry_model, "--ids", ",".join(["5"] * 600), "-n", 1, "-t", 1]
    ran = [
        qmill.attempt(*command, preexec_fn=capped(cap)).returncode == 0
        for cap in range(20, 700, 20)
    ]
    assert ran == sorted(ran) and not ran[0] and ran[-1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--ids", "1,2,3", "-c", 2], "the prompt has 3 tokens"),
        (["run", "-f", "/dev/null"], "the prompt is empty"),
        (["logits", "--ids", "999999", "--out", "/dev/null"], "not in the vocabulary"),
        (["perplexity", "-f", "/dev/null"], "fewer than one chunk"),
    ],
)
@needs_address_space
def test_bad_input_is_refused_before_the_weights_are_read(qmill, large_model, arguments, cause):
    result, peak, _ = measured(qmill.path, *arguments, "-m", large_model)
    assert cause in result.stderr
    assert peak < large_model.stat().st_size / 2
