"""What plans give to teams of many threads, by counts, and where threads may run."""

import json
import math
import os

import pytest
from support.logits import qmill_logits
from support.models import Model
from support.raw_gguf import Tensor, build, entries_of, write

F32, Q4_K = 0, 12
LLAMA_8B = {"width": 4096, "ffn_width": 14336, "heads": 32, "kv_heads": 8}


@pytest.fixture(scope="module")
def explain(qmill, tmp_path_factory):
    """Plans one layer of the 8b shape, in Q4_K."""
    model = Model(layers=1, vocab_size=2048, context=32768, **LLAMA_8B)
    tensors = [
        Tensor(name, Q4_K, shape[::-1], bytes(math.prod(shape) // 256 * 144))
        if len(shape) > 1
        else Tensor(name, F32, shape, bytes(4 * shape[0]))
        for name, shape in model.shapes().items()
    ]
    path = write(tmp_path_factory.mktemp("teams"), build(tensors, entries_of(model)))

    def plan(threads, *options):
        return json.loads(qmill("explain", "-m", path, "-t", threads, "-o", "json", *options))

    return plan


def phases_of(plan):
    """The first op of each of the layer's phases, with the tiles and bytes of those fused to it."""
    phases = []
    for op in plan["ops"]:
        if op["label"].startswith("blk.") and op["fusion"]:
            phases[-1]["tiles"] += op["tiles"]
            phases[-1]["bytes"] += op["bytes"]
        elif op["label"].startswith("blk."):
            phases.append(dict(op))
    return phases


@pytest.mark.parametrize("batch", [1, 4, 512])
def test_64_workers_have_two_tiles_each_in_every_large_phase(explain, batch):
    phases = phases_of(explain(64, "-b", batch, "-c", 8192))
    large = [phase for phase in phases if phase["bytes"] > sum(p["bytes"] for p in phases) / 100]
    assert len(large) >= 5
    assert [phase["label"] for phase in large if phase["tiles"] < 2 * 64] == []


def test_a_layer_has_five_barriers_when_generating(explain):
    assert sum(phase["barriers"] for phase in phases_of(explain(64))) == 5


@pytest.mark.parametrize("batch", [1, 512])
def test_no_thread_count_has_a_cliff(explain, batch):
    for threads in (8, 16, 17, 24, 33, 48, 64, 65, 96, 128):
        plan = explain(threads, "-b", batch, "-c", 32768)
        assert plan["speedup_bound"] > 0.7 * threads
        assert {op["stages"] for op in plan["ops"]} == {1}


def test_a_cpu_mask_sets_the_team_and_keeps_the_bits(qmill, tmp_path):
    model = Model(matrix_type="q8_0").write(tmp_path / "model.gguf")
    mask = ["--cpu-mask", hex(1 << max(os.sched_getaffinity(0)))]
    plan = json.loads(qmill("explain", "-m", model, "-b", 64, "-o", "json", *mask))
    assert {op["threads"] for op in plan["ops"]} == {1}
    ids = list(range(40))
    wanted = qmill_logits(qmill, model, ids)
    assert (qmill_logits(qmill, model, ids, "-t", 3, *mask) == wanted).all()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        ("0", "is empty"),
        ("0-3", "hexadecimal digits"),
        ("0x", "hexadecimal digits"),
        ("1" + "0" * 250, "CPU 1000, which this process may not run on"),
    ],
)
def test_a_bad_cpu_mask_is_refused(qmill, tmp_path, mask, cause):
    model = Model().write(tmp_path / "model.gguf")
    assert cause in qmill.fails("explain", "-m", model, "--cpu-mask", mask)
