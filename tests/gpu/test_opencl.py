"""The kernels, executed: on PoCL, on Intel's CPU runtime, and under Oclgrind's checks."""

import json
import os
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.logits import mean_kl_divergence, qmill_logits, run_tool
from support.models import Model, nmse, read_tensors
from support.numpy_decoder import Decoder
from support.sample import sampled

ARCHITECTURES = ["sm_61", "sm_80", "sm_90", "gfx90a", "gfx1030", "gfx1100", "gfx1201", "xe"]
ROW_OPS = "/(add|convolve|copy|delta_rule|gate|mix_experts|rms_norm|rope|route|set_rows|swiglu) "


@pytest.fixture(scope="module", autouse=True)
def pocl(everything, tmp_path_factory):
    """No other platform, and for samples the builds that take PoCL the least time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
        patch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")
        if not everything:
            patch.setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable -Dalways_inline=noinline")
            patch.setenv("POCL_WORK_GROUP_METHOD", "loops")
            patch.setenv("QMILL_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture
def check(qmill, everything):
    """Deals filters out to sweeps that run side by side. Returns the kernels that passed a case."""

    def sweep(options):
        variant = [] if everything else ["--variant", "packed"]
        result = qmill.attempt("check", "--device", "opencl", *variant, *options)
        lines = result.stdout.decode().splitlines()
        assert [line for line in lines if line.startswith("FAIL")] == []
        assert (result.returncode, result.stderr) == (0, b"")
        return {line.split()[1] for line in lines if line.startswith("ok")}

    def run(filters, *options):
        count = min(len(filters), os.cpu_count())  # each sweep pays for starting the compiler
        shares = ["|".join(filters[i::count]) for i in range(count)]
        with ThreadPoolExecutor(count) as pool:
            return set().union(*pool.map(sweep, [[*options, "-p", text] for text in shares]))

    return run


@pytest.fixture(scope="module")
def rows(qmill):
    devices = {device["name"]: device for device in json.loads(qmill("devices", "-o", "json"))}
    return {row["name"] for row in devices["opencl"]["kernels"] if not row.get("unusable")}


def types_in(rows):
    return sorted({row.split("/")[2] for row in rows if "/get_rows/" in row})


def all_filters(rows):
    return [f"/{name}[/ ]" for name in types_in(rows)] + ["/attention/", ROW_OPS]


def test_every_row_passes_the_sweep(check, rows, everything):
    samples = "(size=(17|64) .*full|prompt|paged|window across|sinks|cap of 1.5|keys of q8_0)"
    products, attention = ("", "") if everything else ("ragged", samples)
    types = types_in(rows) if everything else sampled(types_in(rows))
    filters = [f"/{name}/.*{products}|get_rows/{name} " for name in types]
    left_out = set(types_in(rows)) - set(types)
    wanted = {row for row in rows if left_out.isdisjoint(row.split("/"))}
    assert check([f"/attention/.*{attention}", ROW_OPS, *filters]) == wanted


@pytest.fixture
def intel(monkeypatch, tmp_path):
    """Intel's CPU runtime takes PoCL's place."""
    monkeypatch.setenv("OCL_ICD_VENDORS", f"{sys.prefix}/lib/libintelocl.so")
    monkeypatch.setenv("QMILL_CACHE_DIR", str(tmp_path))


@pytest.mark.usefixtures("intel")
def test_a_second_implementation_passes_the_sweep(check, rows, everything):
    sample = ["matmul/q4_k/tile32.*ragged", "matmul/q4_k/vector1.*ragged|/(rms_norm|rope) 17x"]
    assert "opencl/matmul/q4_k/tile32" in check(all_filters(rows) if everything else sample)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_an_architectures_tiles_pass_with_its_matrix_unit_modelled(check, rows, arch, everything):
    filters = [
        "matmul/q4_k/tile.*one block",
        "matmul_id/f16/tile32.*skewed|/head64.*soft cap of 50",
    ]
    if everything:
        filters = all_filters(rows)
    passed = check([*filters, "/rms_norm 17x"], "--arch", arch)
    assert {f"{arch}/{name}" for name in ("rms_norm", "matmul/q4_k/tile32")} <= passed
    assert (f"{arch}/attention/head64" in passed) == (arch not in ("sm_61", "gfx1030", "xe"))


OCLGRIND_SAMPLES = [
    "matmul/q6_k/tile.*one block",
    "matmul_id/q4_1/vector4.*skewed",
    "matmul/(tq3_1s/vector1|f16/float).*one block",
    "attention/queries4.*(size=7 |7 sequences)",
    "/(rms_norm|rope|swiglu|set_rows|copy) 17x",
]


@pytest.mark.at_odd_seeds
def test_oclgrind_sees_no_race_and_no_stray_access(qmill, check, monkeypatch, tmp_path):
    """It complains on the standard error, which `check` wants empty."""
    monkeypatch.setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so")
    monkeypatch.setenv("OCLGRIND_DATA_RACES", "1")
    monkeypatch.setenv("OCLGRIND_CHECK_API", "1")
    monkeypatch.setenv("QMILL_CACHE_DIR", str(tmp_path))
    assert "opencl: Oclgrind" in qmill("devices")
    assert len(check(OCLGRIND_SAMPLES)) >= 10


def test_wrong_and_refused_kernels_give_way(programs):
    assert "[  PASSED  ] 4 test" in run_tool(programs / "test_gpu_self_test")


MODELS = {"dense": Model(qkv_biases=True), "experts": Model("qwen3moe", experts=4, ffn_width=32)}
IDS = np.random.default_rng(1).integers(0, Model.vocab_size, 40).tolist()


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_float_logits_agree_with_numpy(qmill, tmp_path, model):
    path = model.write(tmp_path / "model.gguf")
    logits = qmill_logits(qmill, path, IDS, "--device", "opencl", "-b", 13, "--strict")
    assert nmse(logits, Decoder(model, model.tensors()).logits(IDS)) < 1e-7


@pytest.mark.at_odd_seeds
def test_sequences_get_their_own_logits_through_forks_and_truncations(qmill):
    assert "PASSED" in run_tool(qmill.build / "tests/test_sequences", "opencl")


def test_quantized_logits_are_as_near_to_float_activations_as_the_cpus(qmill, tmp_path):
    model = Model(matrix_type="q8_0")
    path = model.write(tmp_path / "model.gguf")
    reference = Decoder(model, read_tensors(path)).logits(IDS)
    cpu = mean_kl_divergence(reference, qmill_logits(qmill, path, IDS))
    for batch in (1, 13):
        logits = qmill_logits(qmill, path, IDS, "--device", "opencl", "-b", batch, "--strict")
        assert 0 < mean_kl_divergence(reference, logits) <= 1.5 * cpu


# Attention quantizes only from a cache of over 128 positions, and experts only for one token.
@pytest.mark.parametrize(
    ("experts", "tokens", "batch", "share"), [(0, 129, 4, 0.1), (4, 16, 1, 0.5)]
)
def test_steps_that_share_launches_give_the_same_bits(
    qmill, tmp_path, experts, tokens, batch, share
):
    """A trace keeps steps apart. PoCL logs the launches of each kernel."""
    sizes = {"layers": 1, "width": 256, "ffn_width": 256, "heads": 2, "kv_heads": 1}
    model = Model(**sizes, vocab_size=16, experts=experts, matrix_type="q8_0")
    path, out = model.write(tmp_path / "model.gguf"), tmp_path / "logits"
    ids = ",".join(map(str, np.resize(IDS, tokens) % model.vocab_size))
    command = ["logits", "-m", path, "--ids", ids, "--out", out, "-b", batch]

    def run(*options):
        log = tmp_path / "launches.log"
        tracing = {"POCL_TRACING": "text", "POCL_TRACING_OPT": str(log)}
        qmill(*command, "--device", "opencl", *options, env=tracing)
        launches = Counter(re.findall(r"queued.*name=qmill_(\w+)", log.read_text()))
        return out.read_bytes(), launches["quantize"], launches["add"]

    fused, apart = run(), run("--trace", tmp_path / "trace.json")
    assert fused[0] == apart[0]
    assert fused[1] < apart[1] * share
    assert apart[2] - fused[2] > 0.8 * tokens / batch  # self-tests launch a few more


def test_explain_plans_for_a_gpu_that_is_not_present(qmill, tmp_path):
    path = Model(matrix_type="q8_0").write(tmp_path / "model.gguf")
    assert "gfx1100/matmul/q8_0/vector1" in qmill("explain", "-m", path, "--arch", "gfx1100")
    assert "xe/matmul/q8_0/tile" in qmill("explain", "-m", path, "--arch", "xe", "-b", 64)
    assert "only for opencl, sm_61" in qmill.fails("explain", "-m", path, "--arch", "voodoo")
    assert "needs a GPU" in qmill.fails("bench", "launch", "--arch", "xe")


def test_the_launch_benchmark_has_raw_enqueues_beside_it(qmill):
    printed = qmill("bench", "launch", "--device", "opencl", "-n", 64, "-r", 1, "-o", "json")
    results = json.loads(printed)
    assert [row["streams"] for row in results] == [1, 2, 4, 8, 16, 32, 64]
    assert all(row["us_per_launch"] > 0 and row["raw_us_per_launch"] > 0 for row in results)


def test_the_gpu_benchmark_checks_its_types_before_the_sweep(qmill):
    assert "q9_9" in qmill.fails("bench", "gpu", "--device", "opencl", "--type", "q9_9", code=2)


def test_the_gpu_benchmark_keeps_weights_that_a_device_reads_in_place(qmill):
    sizes = ["--rows", 1024, "--depth", 512, "--weights", "1M", "-b", "1,2", "-n", 2, "-r", 1]
    options = ["--device", "cpu", "--no-repack", "--no-check", "--type", "f32,q8_0"]
    unmapped_when_freed = {"MALLOC_MMAP_THRESHOLD_": "65536"}
    printed = qmill("bench", "gpu", *options, *sizes, env=unmapped_when_freed)
    assert re.findall(r"/matmul/(\w+)/", printed) == ["f32", "f32", "q8_0", "q8_0"]


def test_a_survey_reports_each_part_and_outlasts_those_that_hang(qmill, tmp_path):
    model, report = Model(layers=1).write(tmp_path / "model.gguf"), tmp_path / "report.txt"
    options = ["--device", "opencl", "-m", model, "--report", report, "--seconds", 1]
    result = qmill.attempt("bench", "gpu", *options, env={"TMPDIR": str(tmp_path)})
    assert result.returncode == 1 and result.stdout == report.read_bytes()
    assert len(re.findall("== (Done|FAILED)", report.read_text())) == 4
    assert "Its time ran out" in report.read_text()


def test_a_gpu_is_tuned_in_a_file_of_its_own(qmill, tmp_path):
    env = {"QMILL_TUNING": str(tmp_path / "tuning")}
    qmill("tune", "--device", "opencl", "--type", "q4_k", "--size", 256, env=env)
    stored = tmp_path / "tuning.opencl"
    stored.write_text(re.sub(r"gemm_from_q4_k \d+", "gemm_from_q8_0 3", stored.read_text()))
    path = Model(matrix_type="q8_0").write(tmp_path / "model.gguf")
    explain = ["explain", "-m", path, "--device", "opencl", "-b", 3]
    assert "q8_0/tile32 " in qmill(*explain, env=env)
    assert "q8_0/tile32 " not in qmill(*explain)


def test_what_a_driver_says_reaches_the_terminal_escaped(qmill):
    assert "not '\\x1b[2J'" in qmill("devices", env={"QMILL_GPU": "\x1b[2J"})
