"""--profile, --trace, --scratch, the runtime's benchmarks and the staged example."""

import itertools
import json
import re
import subprocess

import pytest
from support.models import Model

LAYERS = 3
TOKENS = 5


@pytest.fixture(scope="module")
def logits(tmp_path_factory):
    """The arguments of a short command that computes, but for --out."""
    path = tmp_path_factory.mktemp("runtime") / "model.gguf"
    Model(layers=LAYERS, matrix_type="q8_0").write(path)
    return ["logits", "-m", path, "--ids", ",".join(map(str, range(TOKENS))), "-b", 1, "-t", 2]


def read_tracks(path):
    """The slices of a trace by the name of their track."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = {}
    for event in events:
        if event["ph"] == "X":
            tracks.setdefault(names[event["pid"], event["tid"]], []).append(event)
    return tracks


def test_the_profile_folds_layers_and_agrees_with_the_trace(qmill, logits, tmp_path):
    trace = tmp_path / "trace.json"
    result = qmill.attempt(*logits, "--out", tmp_path / "profiled", "--profile", "--trace", trace)
    assert (result.returncode, result.stdout) == (0, b"")
    by_op, by_kernel, ceilings = result.stderr.decode().strip().split("\n\n")
    for heading in ["ms", "GB/s", "GMAC/s", "of ceiling", "barrier"]:
        assert heading in by_op and heading in by_kernel
    assert ceilings.startswith("Ceilings: memory")
    assert "blk." not in by_op

    ops = [line.split() for line in by_op.splitlines()[2:]]
    kernels = [line.split() for line in by_kernel.splitlines()[2:]]
    assert [int(row[2]) for row in ops if row[-1] == "ffn_down"] == [LAYERS * TOKENS]
    slices = read_tracks(trace)["queue 0 worker 0"]
    for rows in [ops, kernels]:
        assert sum(int(row[2]) for row in rows) == len(slices)
        milliseconds = sum(event["dur"] for event in slices) / 1000
        assert sum(float(row[0]) for row in rows) == pytest.approx(milliseconds, abs=0.02)

    qmill(*logits, "--out", tmp_path / "plain")
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "profiled").read_bytes()


def test_a_trace_has_a_track_for_each_stream_and_worker(qmill, tmp_path):
    qmill("bench", "launch", "-n", 64, "-r", 1, "-t", 2, "--trace", tmp_path / "trace.json")
    tracks = read_tracks(tmp_path / "trace.json")
    workers = {"queue 0 worker 0", "queue 0 worker 1"}
    assert set(tracks) == workers | {f"stream {i}" for i in range(1, 65)}
    assert {len(tracks[worker]) for worker in workers} == {7 * 64}, "the warm-up is left out"
    for slices in tracks.values():
        for earlier, later in itertools.pairwise(slices):
            assert earlier["ts"] + earlier["dur"] <= later["ts"] + 1e-6


def test_a_trace_that_cannot_be_written_is_an_error(qmill, logits, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert "nowhere" in qmill.fails(*logits, *out, "--trace", tmp_path / "nowhere" / "trace")
    assert not list(tmp_path.iterdir())


def test_a_failed_command_leaves_no_trace(qmill, tmp_path):
    arguments = ["-m", tmp_path / "missing.gguf", "--ids", 1, "--out", tmp_path / "out"]
    qmill.fails("logits", *arguments, "--profile", "--trace", tmp_path / "trace")
    assert not list(tmp_path.iterdir())


def test_the_least_scratch_is_named_and_gives_the_same_bits(qmill, logits, tmp_path):
    message = qmill.fails(*logits, "--out", tmp_path / "tight", "--scratch", "1K")
    least = re.search(r"\((\d+K)\)", message)[1]
    qmill(*logits, "--out", tmp_path / "tight", "--scratch", least)
    qmill(*logits, "--out", tmp_path / "plenty", "--scratch", "64M")
    assert (tmp_path / "tight").read_bytes() == (tmp_path / "plenty").read_bytes()


@pytest.mark.parametrize(("flags", "kernel"), [([], "empty"), (["--real"], "add")])
def test_bench_launch_has_a_row_for_each_count_of_streams(qmill, flags, kernel):
    rows = json.loads(qmill("bench", "launch", "-n", 64, "-r", 2, "-o", "json", *flags))
    assert [row["streams"] for row in rows] == [1, 2, 4, 8, 16, 32, 64]
    assert all(row["us_per_launch"] > 0 and row["kernel"] == kernel for row in rows)


def test_bench_team_times_both_sides_or_says_why_not(qmill):
    result = qmill.attempt("bench", "team", "-t", 2, "-r", 1, "-o", "json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["threads"] == 2 and report["idle_cpu_percent"] >= 0
    for test in ["barrier", "dispatch", "call"]:
        assert report[test]["qmill_us"] > 0
        assert (report[test]["openmp_us"] is None) == (b"libgomp" in result.stderr)


def test_bench_team_runs_without_openmp(qmill, tmp_path):
    (tmp_path / "libgomp.so.1").write_text("not a library")
    result = qmill.attempt("bench", "team", "-r", 1, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert result.returncode == 0 and b"OpenMP is left out" in result.stderr
    assert re.search(rb"barrier +[\d.]+ +- +-\n", result.stdout)


def test_the_staged_example_checks_its_own_result(qmill):
    result = subprocess.run([qmill.build / "examples" / "staged"], capture_output=True, timeout=60)
    assert (result.returncode, result.stdout) == (0, b"200 of 200 rows are right\n")
