"""qmill exec, with a stand-in for llama.cpp's tools."""

import json
import sys

import pytest

VARIABLES = ["GGML_BACKEND_PATH", "LLAMA_ARG_DEVICE", "QMILL_VERBOSE"]


@pytest.fixture
def launch(qmill, tmp_path):
    """Runs a tool that lists `devices`. Returns its arguments and variables, and the stderr."""

    def run(*arguments, name="llama-server", devices="  QMILL: qmill", complaint="", **keywords):
        tool = tmp_path / name
        tool.write_text(
            f"#!{sys.executable}\n"
            "import json, os, sys\n"
            "if sys.argv[1:] == ['--list-devices']:\n"
            f"    print({devices!r})\n"
            f"    sys.exit({complaint!r} or 0)\n"
            f"print(json.dumps([sys.argv[1:], *map(os.environ.get, {VARIABLES})]))\n"
        )
        tool.chmod(0o755)
        result = qmill.attempt("exec", "-v", "--", tool, *arguments, **keywords)
        assert result.returncode == 0
        return *json.loads(result.stdout), result.stderr.decode()

    return run


def test_the_tool_gets_the_plugin_and_its_arguments_untouched(qmill, launch):
    arguments = ["-m", "a b; $(c).gguf", "--help"]
    plugin = str(qmill.build / "libggml-qmill.so")
    assert launch(*arguments) == (arguments, plugin, "QMILL", "1", "")


def test_a_host_that_the_plugin_declines_runs_without_it(launch):
    complaint = "qmill: not in use: the host has the device CUDA0"
    _, plugin, device, _, printed = launch(devices="  CUDA0: a GPU", complaint=complaint)
    assert (plugin, device, printed) == (None, None, complaint + "\n")


def test_the_users_choice_of_devices_stands(launch):
    assert launch("-dev", "CUDA0")[2] is None
    assert launch("--rpc", "127.0.0.1:1")[2] is None
    assert launch(env={"LLAMA_ARG_DEVICE": "none"})[2] == "none"
    assert launch(env={"GGML_BACKEND_PATH": "other.so"})[1:3] == ("other.so", None)


def test_other_programs_are_not_asked_for_their_devices(launch):
    _, plugin, device, *_ = launch(name="my-script")
    assert plugin and device is None


def test_mistakes_are_named(qmill, tmp_path):
    assert "after '--'" in qmill.fails("exec", code=2)
    assert "cannot run" in qmill.fails("exec", "--", tmp_path / "absent")
    assert "cannot find the plugin" in qmill.fails("exec", "--plugin", "absent.so", "--", "true")
