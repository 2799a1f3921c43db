"""`qmill tune`, and the file that it stores."""

import json
import re

import pytest
from support.logits import qmill_logits
from support.models import Model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("tune") / "model.gguf"
    return Model(width=256, ffn_width=512, matrix_type="q8_0").write(path)


@pytest.fixture(scope="module")
def stored(qmill, tmp_path_factory):
    """The text that a short run stores in the user's configuration folder."""
    folder = tmp_path_factory.mktemp("configuration")
    user = {"XDG_CONFIG_HOME": str(folder), "QMILL_TUNING": ""}
    printed = qmill("tune", "--type", "q8_0", "--size", 256, env=user)
    (path,) = (folder / "qmill").iterdir()
    assert str(path) in printed
    return path.read_text()


@pytest.fixture
def use(qmill, model, tmp_path):
    """Plans with these bytes as the tuning file. Returns the plan and the warnings."""
    path = tmp_path / "tuning.txt"

    def plan(contents):
        path.write_bytes(contents)
        command = ["explain", "-m", model, "-b", 3, "-o", "json"]
        result = qmill.attempt(*command, env={"QMILL_TUNING": str(path)})
        assert result.returncode == 0
        return json.loads(result.stdout), result.stderr.decode()

    return plan


def with_settings(text, **settings):
    for name, value in settings.items():
        text, count = re.subn(rf"^{name} \d+$", f"{name} {value}", text, flags=re.M)
        assert count == 1
    return text


def kernel_of(plan):
    return next(op["kernel"] for op in plan["ops"] if op["label"] == "blk.0.ffn_up")


def test_the_stored_settings_reach_the_plan(use, stored):
    for least, kernel in ((3, "gemm"), (4, "gemv")):
        plan, warnings = use(with_settings(stored, gemm_from_q8_0=least, threads=5).encode())
        assert (warnings, plan["tuning"][-10:]) == ("", "tuning.txt")
        assert kernel_of(plan).endswith(kernel)
        assert max(op["threads"] for op in plan["ops"]) == 5


def test_settings_change_no_bit(qmill, model, stored, tmp_path):
    path = tmp_path / "tuning.txt"
    tiny = dict.fromkeys(["l1_bytes", "l2_bytes", "gemv_tile_bytes"], 1024)
    path.write_text(with_settings(stored, threads=3, gemm_from_q8_0=2, **tiny))
    tuned = {"QMILL_TUNING": str(path)}
    assert "'qmill tune' stored in" in qmill("explain", "-m", model, env=tuned)
    assert "qmill tune" not in qmill("explain", "-m", model)
    ids = list(range(70))
    wanted = qmill_logits(qmill, model, ids)
    for batch in (1, 3, 70):
        assert (qmill_logits(qmill, model, ids, "-b", batch, env=tuned) == wanted).all()


def test_a_file_saved_on_windows_reads_the_same(use, stored):
    edited = b"\xef\xbb\xbf" + stored.replace("\n", " \r\n").encode() + b"\r\n"
    assert use(edited) == use(stored.encode())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace(" on ", " on another "), "is stale"),
        (lambda text: text.removesuffix("end\n"), "its last line is not 'end'"),
        (lambda text: with_settings(text, threads=0), "out of range"),
        (lambda text: text.replace("threads ", "thread "), "unknown setting"),
        (lambda text: text + "\0", "not plain text"),
        (lambda text: "", "no heading"),
        (lambda text: text * 100, "not a tuning file"),
    ],
)
def test_a_stale_or_damaged_file_is_ignored_with_a_warning(use, stored, spoil, cause):
    plan, warnings = use(spoil(with_settings(stored, gemm_from_q8_0=2)).encode())
    assert warnings.count("\n") == 1 and "warning" in warnings and cause in warnings
    assert plan["tuning"] is None and kernel_of(plan).endswith("gemv")


def test_a_type_whose_gemm_is_skipped_gets_no_switch_point(qmill, tmp_path):
    path = tmp_path / "tuning.txt"
    env = {"QMILL_TUNING": str(path), "QMILL_SKIP_KERNELS": "q8_0/gemm"}
    qmill("tune", "--type", "q8_0,q4_0", "--size", 256, env=env)
    assert re.findall(r"gemm_from_(\w+)", path.read_text()) == ["q4_0"]


def test_another_file_is_not_replaced(qmill, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    result = qmill.attempt("tune", env={"QMILL_TUNING": str(path)})
    assert result.returncode == 1 and b"left alone" in result.stderr
    assert path.read_text() == "mine"
