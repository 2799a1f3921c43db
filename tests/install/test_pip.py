"""The wheel, and pip straight from git."""

import sys

import pytest

SCRIPT = """
import importlib.metadata, pathlib, sys, qmill
assert qmill.__file__.startswith(sys.prefix)
assert pathlib.Path(qmill.__file__).with_name("py.typed").exists()
assert importlib.metadata.version("qmill") == qmill.__version__
assert importlib.metadata.entry_points(group="torch_dynamo_backends", name="qmill")
greedy = qmill.Sampling(temperature=0)
print(*qmill.Model("model.gguf").chat(sys.argv[1], max_tokens=128, sampling=greedy), sep="")
"""


@pytest.fixture
def building(place):
    return {"CMAKE_ARGS": place.werror, "SKBUILD_BUILD_DIR": "build-wheel", "TMPDIR": place.folder}


def install_and_check(place, llama_cpp, name, requirement, **variables):
    """Installs into a new environment, which it returns."""
    venv = place.folder / name
    place.run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    place.run(*pip, "install", "--no-compile", requirement, **variables)
    packages = place.run(*pip, "list", "--format=freeze").split()
    assert [package.split("==")[0] for package in packages] == ["numpy", "qmill"]
    assert place.run(venv / "bin/python", "-c", SCRIPT, place.question) == place.answer
    place.check_command(venv / "bin/qmill", venv, llama_cpp)
    return venv


def test_the_wheel_needs_only_numpy(place, source, building, llama_cpp):
    (place.folder / "tools").symlink_to(sys.prefix)  # for a relative path, as `make wheel` gives
    place.run(source / "scripts/wheel", "tools/bin/python", "dist", **building)
    (wheel,) = (place.folder / "dist").iterdir()
    assert "-py3-none-manylinux" in wheel.name
    venv = install_and_check(place, llama_cpp, "from wheel", wheel)
    package = next(venv.glob("lib/*/site-packages/qmill"))
    for binary in ("qmill", "libqmill-model.so"):
        lines = place.run("ldd", package / binary).splitlines()
        carried = [line for line in lines if "pcre2" in line or "jansson" in line]
        assert len(carried) == 2 and all(str(venv) in line for line in carried)


def test_pip_installs_from_git(place, source, building, llama_cpp):
    install_and_check(place, llama_cpp, "from git", f"git+{source.as_uri()}", **building)
