"""Runs the examples of the README, the manual and the command's help."""

import re
import shlex
import subprocess
import sys

import pytest
from support.build import BUILD, ROOT
from support.examples import blocks, build_c, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These take minutes, need a GPU or never end, so only their options are checked.
NOT_RUN = r"qmill (bench|tune)|qmill check(?!.* (-o|-p) )|--device (cuda|hexagon)"
NOT_RUN += r"|llama-(server|bench)|rpc-server"

C_FRAME = """
#include <assert.h>
#include <math.h>
#include <qmill/model.h>
#include <qmill/qmill.h>
#include <stdlib.h>
#define check(call) assert((call) == QM_OK)
int main(void) {
FRAGMENTS
}
"""


def commands_in(text):
    """The lines of code that start with the command, without their comments."""
    lines = re.findall(r"^ *(?:\$ )?((?:\w+=\S+ |echo .* \| )?(?:build/)?qmill .*)$", text, re.M)
    return [line.split("  #")[0].strip() for line in lines if not re.search(r" [A-Z]{3,}\b", line)]


def all_commands():
    def help_of(*words):
        return subprocess.check_output([BUILD / "qmill", *words, "--help"], text=True)

    texts = [blocks(page, "sh") for page in PAGES]
    texts += re.findall(r"^    .*", "\n".join(page.read_text() for page in PAGES), re.M)
    names = re.findall(r"^  (\w+)  ", help_of(), re.M)
    helps = [help_of(name) for name in names]
    helps += [help_of("bench", name) for name in ("ops", "gpu", "launch", "team")]
    texts += [text.split("Examples:")[1] for text in helps]
    return sorted(set(commands_in("\n".join(texts))))


@pytest.mark.parametrize("line", all_commands())
def test_a_command_works(folder, line):
    if re.search(NOT_RUN, line):
        words = shlex.split(line.split(" -- ")[0])
        run("env", *words, "--help")
    else:
        short = line.replace("qmill run ", "qmill run -n 16 ")  # a random reply may never end
        run("bash", "-o", "pipefail", "-c", short)


def test_a_wrong_option_would_be_seen_before_help(qmill):
    assert "--wrong" in qmill.fails("bench", "--wrong", "--help", code=2)


def pages_with(language):
    # tests/oracle runs the plugin in llama-cpp-python, which must be compiled to be had.
    pages = [page for page in PAGES if blocks(page, language) and page.name != "llama-cpp.md"]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python")
def test_the_python_of_a_page_runs(folder, expecting, page):
    (folder / "script.py").write_text(expecting(blocks(page, "python")))
    run(sys.executable, "script.py")


@pages_with("c")
def test_the_c_of_a_page_runs(folder, page):
    (folder / "page.c").write_text(C_FRAME.replace("FRAGMENTS", blocks(page, "c")))
    run(build_c("page.c", ROOT / "include"))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
    paths = re.findall(r"`((?:src|tests|cmake|scripts|examples|integrations)/[\w/.-]*)`", prose)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


def test_the_examples_that_serve_conversations_agree(qmill, folder, expecting):
    arguments = ["model.gguf", "What is the capital of France?", "Name a fruit."]
    in_c = run(qmill.build / "examples/serve", *arguments)
    in_python = run(sys.executable, "examples/serve.py", *arguments)
    for question in arguments[1:]:
        assert in_c.split(f"> {question}\n")[1].split("\n\n> ")[0].strip() in in_python
    assert expecting("Paris") in in_c
