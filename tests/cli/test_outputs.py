"""No command harms a file: outputs spare inputs, reports spare data, and failures spare outputs."""

import json
import os
import shutil
import subprocess

import pytest
from support.build import ROOT
from support.checkpoints import write_folder
from support.models import Model

MODEL = Model(layers=1, tokenizer="bpe")
FIRST, SECOND = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"

LOGITS = f"logits -m {FIRST} --ids 1,2"
RUN = f"run -m {FIRST} --raw -n 1 --temp 0"
QUANTIZE = f"quantize {FIRST}"
PERPLEXITY = f"perplexity -m {FIRST} -f text.txt -c 8 --chunks 1"
BENCH = f"bench -m {FIRST} -p 1 -n 0 -r 1"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    MODEL.write(folder / "m.gguf", split_max_tensors=8)
    MODEL.write(folder / "base.gguf")
    write_folder(folder / "checkpoint", Model(layers=1))
    shutil.copy(ROOT / "examples/scale.ttir", folder)
    (folder / "text.txt").write_text("hello there, in the hall " * 4)
    (folder / "out").write_text("earlier")
    return folder


@pytest.fixture(autouse=True)
def here(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def shell(qmill):
    """Runs a command line, which may have redirections."""

    def run(line, **options):
        options.setdefault("stdout", subprocess.PIPE)
        command = ["sh", "-c", f'exec "$0" {line}', qmill.path]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=120, **options
        )

    return run


@pytest.fixture
def harmless_failure(shell, here):
    """Checks that a command line fails and changes no file, and returns what it said."""

    def run(line, **options):
        before = contents(here)
        result = shell(line, **options)
        assert result.returncode != 0
        assert contents(here) == before
        return (result.stderr or result.stdout or b"").decode()

    return run


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "victim"),
    [
        (LOGITS + " --out {}", FIRST),
        (LOGITS + " --out {}", SECOND),
        (LOGITS + " --out /dev/fd/5 5>>{}", SECOND),
        (RUN + " -p a --trace {}", SECOND),
        (RUN + " -f text.txt --trace {}", "text.txt"),
        (RUN + " --trace {} <text.txt", "text.txt"),
        (RUN + " -f text.txt >>{}", "text.txt"),
        (RUN + " -p a 2>>{}", FIRST),
        (QUANTIZE + " out q8_0 --trace {}", FIRST),
        (QUANTIZE + " out q8_0 1<>{}", SECOND),
        ("quantize checkpoint out q8_0 --trace {}", "checkpoint/model.safetensors"),
        ("quantize checkpoint out q8_0 >>{}", "checkpoint/config.json"),
        (PERPLEXITY + " --trace {}", "text.txt"),
        (PERPLEXITY + " --kl-base base.gguf --trace {}", "base.gguf"),
        (BENCH + " --trace {}", FIRST),
        (f"explain -m {FIRST} --trace {{}}", FIRST),
        (f"inspect {FIRST} >>{{}}", SECOND),
        (f"tokenize -m {FIRST} -f text.txt >>{{}}", "text.txt"),
        ("compile scale.ttir --emit c -o {}", "scale.ttir"),
        ("opt - -o {} <scale.ttir", "scale.ttir"),
        ("opt scale.ttir >>{}", "scale.ttir"),
    ],
)
def test_no_output_is_an_input_under_any_name(harmless_failure, line, victim, link):
    if link:
        link(victim, "alias")
    assert "write somewhere else" in harmless_failure(line.format("alias" if link else victim))


def test_links_to_a_file_that_is_yet_to_be_are_followed(shell, harmless_failure, here):
    os.symlink(here / "checkpoint/second", "first")
    os.symlink("new", "checkpoint/second")
    assert "are one file" in harmless_failure(LOGITS + " --out first --trace checkpoint/new")
    assert shell(LOGITS + " --out first").returncode == 0
    assert (here / "first").is_symlink() and (here / "checkpoint/new").stat().st_size > 0


def test_a_link_into_a_missing_folder_stays(harmless_failure, here):
    os.symlink("unmounted/new", "alias")
    assert "cannot write alias: No such file" in harmless_failure(LOGITS + " --out alias")
    assert (here / "alias").is_symlink()


def test_a_dump_of_ir_spares_the_input(shell, here):
    dumping = {**os.environ, "QMILL_DUMP_IR": "dumps"}
    assert shell("opt scale.ttir", env=dumping).returncode == 0
    (parsed,) = here.glob("dumps/*parse.ir")
    shutil.copy("scale.ttir", parsed)
    assert b"is the input" in shell(f"opt {parsed}", env=dumping).stderr
    assert parsed.read_bytes() == (here / "scale.ttir").read_bytes()


def test_a_complaint_with_nowhere_safe_to_go_is_dropped(harmless_failure):
    assert harmless_failure(f"inspect {FIRST} >>{FIRST} 2>&1") == ""


@pytest.mark.parametrize(
    "line",
    [
        LOGITS + " --out out --trace out",
        LOGITS + " --out new --trace checkpoint/../new",
        LOGITS + " --out /dev/stdout --trace /dev/fd/1",
        QUANTIZE + " new q8_0 --trace ./new",
        QUANTIZE + " out q8_0 >>out",
        QUANTIZE + " out q8_0 2>>out",
        "bench --shape 1b --type q2_k -p 0 -n 0 --save out --trace out",
    ],
)
def test_two_outputs_cannot_be_one_file(harmless_failure, line):
    assert "are one file" in harmless_failure(line)


@pytest.mark.parametrize(
    "line",
    [
        LOGITS + " --out /dev/null --trace /dev/null >/dev/null",
        LOGITS + " --out new --trace checkpoint/new",
        LOGITS + " --out new <&- >&- 2>&-",
        "quantize checkpoint checkpoint/new.gguf q8_0 >checkpoint/log.txt 2>&1",
        "opt scale.ttir -o - >out",
    ],
)
def test_what_harms_nothing_is_allowed(shell, line):
    assert shell(line).returncode == 0


@pytest.mark.parametrize("redirection", ["", ">piped", "2>&1", ">piped 2>&1"])
def test_a_model_on_standard_output_comes_without_the_report(shell, here, redirection):
    shell(QUANTIZE + " out q8_0")
    result = shell(f"{QUANTIZE} /dev/stdout q8_0 {redirection}")
    assert result.returncode == 0
    written = (here / "piped").read_bytes() if "piped" in redirection else result.stdout
    assert written == (here / "out").read_bytes()
    assert (b"rel. RMSE" in result.stderr) == ("2>&1" not in redirection)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_trace_on_a_standard_stream_is_only_the_trace(shell, stream):
    result = shell(f"{RUN} -p a --trace /dev/{stream}")
    assert json.loads(getattr(result, stream))["traceEvents"]


@pytest.mark.parametrize("mistake", [f"-t 0 2>>{FIRST}", f"--bogus 2<>{FIRST}", "-t 0 >>out 2>&1"])
def test_a_mistake_in_the_command_line_is_not_told_into_its_files(shell, here, mistake):
    before = contents(here)
    assert shell(f"{LOGITS} --out out {mistake}").returncode == 2
    assert contents(here) == before


def test_a_failure_is_told_even_where_standard_error_carries_an_output(shell):
    assert b"absent" in shell("logits -m absent --ids 1 --out /dev/stderr").stderr


@pytest.mark.parametrize("closed", ["<&-", "2>&-", "<&- 2>&-"])
def test_no_output_takes_the_place_of_a_closed_descriptor(shell, here, closed):
    assert shell(f"{RUN} -p a --trace out {closed}").returncode == 0
    assert json.loads((here / "out").read_text())["traceEvents"]


def test_an_output_to_a_closed_descriptor_fails(harmless_failure):
    assert "cannot write /dev/stdout" in harmless_failure(LOGITS + " --out /dev/stdout >&-")


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full", "to a closed pipe"])
@pytest.mark.parametrize(
    "line", [QUANTIZE + " out q8_0", PERPLEXITY + " --trace out", BENCH + " --trace out"]
)
def test_a_report_that_cannot_be_written_leaves_the_output(harmless_failure, line, redirection):
    if redirection.startswith(">"):
        assert "standard output" in harmless_failure(f"{line} {redirection}")
        return
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        harmless_failure(line, stdout=pipe)


@pytest.mark.parametrize("line", [QUANTIZE + " out q8_0", LOGITS + " --out out"])
def test_one_output_that_cannot_be_written_leaves_the_other(harmless_failure, line):
    assert "/dev/full" in harmless_failure(line + " --trace /dev/full")


@pytest.mark.parametrize("line", ["--help", "run --help"])
def test_help_that_cannot_be_written_is_a_failure(harmless_failure, line):
    assert "standard output" in harmless_failure(line + " >/dev/full")


def test_a_benchmark_that_fails_saves_no_model(harmless_failure):
    line = "bench --shape 1b --type q2_k -p 0 -n 0 --save out --device absent"
    assert "absent" in harmless_failure(line)
