"""`cmake --install`, and `add_subdirectory`."""

import re
import shlex
from pathlib import Path

import pytest
from support.build import ROOT

EXAMPLES = ROOT / "examples"
TENSOR = "blk.0.ffn_up.weight"


@pytest.fixture(scope="module")
def prefix(qmill, place):
    """An installation that has been moved."""
    place.run("cmake", "--install", qmill.build, "--prefix", "first")
    return (place.folder / "first").rename(place.folder / "prefix")


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.rglob("libqmill.so")).parent


def exported(place, library):
    listing = place.run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    return sorted(listing.split())


def build_project(place, name, lines, build, *options):
    folder = place.folder / name
    folder.mkdir()
    lines = ["cmake_minimum_required(VERSION 3.21)", f"project({name} C)", *lines]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    place.run("cmake", "-S", folder, "-B", build, *options)
    place.run("cmake", "--build", build)


def test_the_command_works(place, prefix, llama_cpp):
    place.check_command(prefix / "bin/qmill", prefix, llama_cpp)


def test_the_libraries_export_just_what_was_promised(place, lib):
    for name in ("libqmill", "libqmill-model", "libggml-qmill"):
        promised = (Path(__file__).parent / "symbols" / f"{name}.txt").read_text().split()
        assert exported(place, lib / f"{name}.so") == promised


def test_the_static_libraries_keep_to_their_prefix(place, lib):
    archives = [lib / "libqmill.a", lib / "libqmill-model.a"]
    names = place.run("nm", "-g", "--defined-only", "--format=just-symbols", *archives).split()
    assert "qm_matmul" in names
    assert [name for name in names if not name.startswith(("qm_", "ir_"))] == []


def test_the_core_has_a_version_and_needs_only_the_c_library(place, lib):
    dynamic = place.run("readelf", "--dynamic", lib / "libqmill.so")
    assert "soname: [libqmill.so.0]" in dynamic
    needed = set(re.findall(r"Shared library: \[([a-z]+)", dynamic))
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "ld"}


@pytest.mark.parametrize("compiler", [["cc", "-std=c11", "-xc"], ["c++", "-std=c++11", "-xc++"]])
def test_each_header_compiles_alone(place, prefix, compiler):
    headers = sorted((prefix / "include/qmill").iterdir())
    assert [h.name for h in headers] == sorted(h.name for h in (ROOT / "include/qmill").iterdir())
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    place.run(*compiler, *warnings, "-fsyntax-only", "-I", prefix / "include", *headers)


def test_cpp_links_every_function(place, prefix, lib):
    names = exported(place, lib / "libqmill.so") + exported(place, lib / "libqmill-model.so")
    text = "".join(f"#include <qmill/{h.name}>\n" for h in (prefix / "include/qmill").iterdir())
    text += "".join(f"auto use_{name} = {name};\n" for name in names)
    text += "qm_sampler_options options = QM_SAMPLER_DEFAULTS;\nint main() {}\n"
    (place.folder / "all.cpp").write_text(text)
    place.run("c++", "all.cpp", "-I", prefix / "include", "-L", lib, "-lqmill-model", "-lqmill")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_builds_a_program(place, lib, static):
    query = ["pkg-config", "--cflags", "--libs", "qmill-model", *["--static"] * static]
    flags = shlex.split(place.run(*query, PKG_CONFIG_PATH=lib / "pkgconfig"))
    flags.append("-static" if static else f"-Wl,-rpath,{lib}")
    place.run("cc", EXAMPLES / "chat.c", "-o", "chat", *flags)
    assert place.run("./chat", "model.gguf", place.question) == place.answer


def test_find_package_builds_programs(place, prefix):
    libraries = ["qmill-model", "qmill-model-static"]
    lines = ["find_package(qmill 0.1 REQUIRED)"]
    for library in libraries:
        lines.append(f'add_executable(with-{library} "{EXAMPLES}/chat.c")')
        lines.append(f"target_link_libraries(with-{library} qmill::{library})")
    build_project(place, "finder", lines, "found", f"-DCMAKE_PREFIX_PATH={prefix}")
    for library in libraries:
        assert place.run(f"found/with-{library}", "model.gguf", place.question) == place.answer


def test_the_man_page_has_every_command_and_variable(qmill, place, prefix):
    page = prefix / "share/man/man1/qmill.1"
    place.run("mandoc", "-Tlint", "-Wwarning", page)
    text = re.sub(".\b", "", place.run("mandoc", "-Tascii", page))
    commands = re.findall(r"^  (\w+)  ", qmill("--help"), re.M)
    assert len(commands) > 10 and all(f"Usage: qmill {name} " in text for name in commands)
    code = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    assert {name for name in re.findall(r'"(QMILL_\w+)"', code) if name not in text} == set()


def test_add_subdirectory_builds_the_core_alone(qmill, place, source):
    lines = [
        f'add_subdirectory("{source}" "{source}/build-child")',
        f'add_executable(matvec "{source}/examples/matvec.c")',
        "target_link_libraries(matvec qmill::qmill-static)",
    ]
    build = source / "build-parent"
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("PkgConfig", "Python")]
    build_project(
        place, "parent", lines, build, "-DCMAKE_BUILD_TYPE=Release", place.werror, *absent
    )
    expected = place.run(qmill.build / "examples/matvec", "model.gguf", TENSOR)
    assert place.run(build / "matvec", "model.gguf", TENSOR) == expected
    assert not re.search("pcre2|jansson", (build / "CMakeCache.txt").read_text(), re.I)
    place.run("cmake", "--install", build, "--prefix", "nothing")
    assert not (place.folder / "nothing").exists()
