"""qmill bench. These check what it runs and prints, and never how fast."""

import json
import statistics
import sys

import pytest
from support.models import Model


@pytest.fixture
def model(tmp_path):
    return Model(matrix_type="q8_0").write(tmp_path / "a model.gguf")


@pytest.fixture
def peer(tmp_path):
    """A stand-in llama-bench, whose first sample is 1 and the others 50. It logs its arguments."""
    path = tmp_path / "llama bench"
    path.write_text(
        f"#!{sys.executable}\n"
        "import json, sys\n"
        f"print(json.dumps(sys.argv[1:]), file=open({str(tmp_path / 'calls')!r}, 'a'))\n"
        "if '--help' in sys.argv:\n"
        "    sys.exit(print('  -gp <pp,tg>' if 'ik' in sys.argv else '  -d <n>'))\n"
        "if 'broken' in sys.argv:\n"
        "    sys.exit('no such model')\n"
        "repetitions = int(sys.argv[sys.argv.index('-r') + 1])\n"
        "print('a log line', json.dumps([{'samples_ts': [1] + [50] * (repetitions - 1)}]))\n"
    )
    path.chmod(0o755)
    return path


def calls_of(peer):
    return [json.loads(line) for line in (peer.parent / "calls").read_text().splitlines()][1:]


def bench(qmill, *arguments):
    return json.loads(qmill("bench", *arguments, "-o", "json"))


def test_lists_give_every_combination_with_llama_benchs_keys(qmill, model):
    rows = bench(qmill, "-m", model, "-p", "3,8", "-n", "2", "-d", "0,5", "-t", "1,2", "-r", 3)
    assert [(r["n_threads"], r["n_depth"], r["n_prompt"], r["n_gen"]) for r in rows] == [
        (threads, depth, *test)
        for threads in (1, 2)
        for depth in (0, 5)
        for test in ((3, 0), (8, 0), (0, 2))
    ]
    for row in rows:
        assert len(row["samples_ts"]) == 3
        assert row["avg_ts"] == pytest.approx(statistics.mean(row["samples_ts"]))
        assert row["median_ts"] == pytest.approx(statistics.median(row["samples_ts"]))


def test_a_peer_runs_once_a_round_and_its_cold_sample_is_dropped(qmill, model, peer):
    command = f"'{peer}' -rtr 1 \"$(echo x)\""
    [row] = bench(qmill, "-m", model, "-p", 4, "-n", 0, "-t", 2, "-r", 3, "--vs", command)
    assert set(row["peer"]["samples_ts"]) == {50}
    assert row["ratio"] == pytest.approx(row["median_ts"] / 50)
    calls = calls_of(peer)
    assert len(calls) == 3
    assert calls[0][:3] == ["-rtr", "1", "$(echo x)"]
    options = dict(zip(calls[0][3::2], calls[0][4::2], strict=True))
    assert [options[name] for name in ("-m", "-t", "-p", "-n")] == [str(model), "2", "4", "0"]


@pytest.mark.parametrize(("kind", "ending"), [("", ["2", "-d", "9"]), ("ik", ["0", "-gp", "9,2"])])
def test_depth_is_asked_for_in_the_peers_own_way(qmill, model, peer, kind, ending):
    bench(qmill, "-m", model, "-p", 0, "-n", 2, "-d", 9, "-r", 1, "--vs", f"'{peer}' {kind}")
    assert calls_of(peer)[0][-3:] == ending


def test_another_qmill_can_be_the_peer(qmill, model):
    text = qmill("bench", "-m", model, "-p", 4, "-n", 2, "-r", 1, "--vs", f"'{qmill.path}' bench")
    assert [line.split()[0] for line in text.splitlines()] == ["test", "pp4", "tg2"]
    assert "ratio" in text


def test_a_failing_peer_is_quoted(qmill, model, peer):
    assert "no such model" in qmill.fails("bench", "-m", model, "--vs", f"'{peer}' broken")
    assert "cannot run" in qmill.fails("bench", "-m", model, "--vs", peer.parent / "absent")


def test_a_saved_shape_is_a_model_of_that_shape(qmill, tmp_path):
    path = tmp_path / "1b.gguf"
    qmill("bench", "--shape", "1b", "--type", "q2_k", "--save", path, "-p", 0, "-n", 0)
    [row] = bench(qmill, "-m", path, "--no-repack", "-p", 0, "-n", 1, "-r", 1)
    path.unlink()
    assert row["model_n_params"] == 1_235_814_400


def test_products_are_reported_with_their_kernels_and_the_ceilings(qmill):
    rows = bench(qmill, "ops", "--type", "Q4_0", "-b", "1,64", "--rows", 64, "--depth", 64, "-r", 1)
    assert [row["kernel"].split("/")[2:] for row in rows] == [["q4_0", "gemv"], ["q4_0", "gemm"]]
    for row in rows:
        assert row["gmacs"] * row["us"] * 1000 == pytest.approx(64 * 64 * row["tokens"])
        assert row["gmacs_ceiling"] > 0 and row["gbs_ceiling"] > 0


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--shape", "2b"],
        ["--shape", "1b", "-m", "x"],
        ["-m", "x", "-p", "1,,2"],
        ["-m", "x", "--save", "y"],
        ["ops", "--type", "q9_9"],
        ["ops", "--tile", "1,2"],
    ],
)
def test_misuse_exits_with_2(qmill, arguments):
    assert "--help" in qmill.fails("bench", *arguments, code=2)


def test_no_trials_give_an_empty_list_and_a_failure_gives_none(qmill, model):
    assert bench(qmill, "-m", model, "-p", 0, "-n", 0) == []
    assert qmill.attempt("bench", "-m", model.with_name("absent"), "-o", "json").stdout == b""
