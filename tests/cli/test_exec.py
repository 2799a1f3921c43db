"""qmill exec, with a shell in place of llama.cpp's tools."""

import os
import shutil
import signal

import pytest
from support.build import cmake_setting
from support.writes import writes_to_stderr

SCRIPT = 'printf "%s\\n" "$LD_PRELOAD" "$GGML_BACKEND_PATH" "$QMILL_VERBOSE" "$@"'
WARNING = "never used the plugin"


@pytest.fixture
def launch(qmill):
    """Returns the lines that a script prints, and its stderr."""

    def run(*arguments, options=(), script=SCRIPT, env=None, code=0):
        if cmake_setting(qmill.build, "QMILL_SANITIZE"):
            pytest.skip("a plugin with a sanitizer cannot be preloaded into other programs")
        command = ["exec", "-v", *options, "--", "sh", "-c", script, "sh", *arguments]
        result = qmill.attempt(*command, env=env or {})
        assert result.returncode == code
        return result.stdout.decode().splitlines(), result.stderr.decode()

    return run


def test_the_command_gets_the_plugin_and_its_arguments_untouched(qmill, launch):
    arguments = ["-m", "a b; $(c).gguf", "--help"]
    plugin = str(qmill.build / "libggml-qmill.so")
    assert launch(*arguments)[0] == [plugin, plugin, "1", *arguments]


def test_the_users_own_libraries_stay(qmill, launch):
    lines, _ = launch(env={"LD_PRELOAD": "libm.so.6", "GGML_BACKEND_PATH": "other.so"})
    assert lines[:2] == [f"libm.so.6:{qmill.build}/libggml-qmill.so", "other.so"]


def test_a_plugin_that_was_never_used_is_warned_of(launch):
    assert launch(script="exit 3", code=3)[1].count(WARNING) == 1
    assert launch(script="kill -s URG -- -$QMILL_WATCHER; wait")[1] == ""


def test_a_server_in_the_background_does_not_hold_the_output_open(launch):
    script = "sleep 600 >/dev/null 2>&1 & kill -s URG -- -$QMILL_WATCHER; echo $!"
    lines, _ = launch(script=script)
    os.kill(int(lines[0]), signal.SIGKILL)  # it raises if the launch had waited for the end


def test_a_folder_with_a_space_is_preloaded_from(qmill, launch, tmp_path):
    (tmp_path / "my tools").mkdir()
    plugin = shutil.copy(qmill.build / "libggml-qmill.so", tmp_path / "my tools")
    lines, _ = launch(options=["--plugin", plugin], script="cat /proc/self/maps")
    assert any(line.endswith(plugin) for line in lines)


def test_no_other_process_can_cut_into_a_message(qmill):
    (message,) = writes_to_stderr(qmill.path, "exec", "--", "./absent\x1b")
    assert message.startswith("qmill: cannot run './absent\\x1b'") and message.endswith("\n")


def test_mistakes_are_named(qmill, tmp_path):
    assert "after '--'" in qmill.fails("exec", code=2)
    message = qmill.fails("exec", "--", tmp_path / "absent")
    assert "cannot run" in message and WARNING not in message
    assert "cannot find the plugin" in qmill.fails("exec", "--plugin", "absent.so", "--", "true")
    (tmp_path / "a:b.so").touch()
    assert "cannot preload" in qmill.fails("exec", "--plugin", tmp_path / "a:b.so", "--", "true")
