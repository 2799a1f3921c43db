"""The template language, against Jinja2."""

import os
from pathlib import Path

import jinja2
import pytest
from support.models import CHATML
from support.template_cases import TEMPLATES, VARIABLES
from support.templates import Renderer, compile_template, jinja_render
from support.text import conversation

HELLO = {"messages": conversation("Hi")}
CITY = {"type": "string", "description": "Its name, as 'Zürich'."}
DAYS = {"type": "array", "items": {"type": "integer"}, "description": "Days from now."}
PARAMETERS = {"type": "object", "properties": {"city": CITY, "days": DAYS}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Gives a forecast.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"name": "weather", "arguments": {"city": "Zürich", "days": [0, 1]}}
CALLING = [
    *conversation("Will it rain?"),
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "abcdef123", "type": "function", "function": CALL}],
    },
    {"role": "tool", "name": "weather", "tool_call_id": "abcdef123", "content": '{"rain": 0.5}'},
]
REASONED = {"role": "assistant", "content": "Two.", "reasoning_content": "Hm.", "thinking": "Hm."}
CONVERSATIONS = [
    HELLO,
    {"messages": conversation(" One? ", "<think>\nHm.\n</think>\n\nTwo.", "Three?", system="Go.")},
    {"messages": [*conversation("One?"), REASONED, *conversation("Three?")]},
    HELLO | {"enable_thinking": True},
    HELLO | {"enable_thinking": False},
    HELLO | {"tools": TOOLS},
    {"messages": conversation("Hi", system="Be brief."), "tools": TOOLS},
    {"messages": CALLING, "tools": TOOLS},
    {"messages": [*CALLING, REASONED, *conversation("Thanks.")], "tools": TOOLS},
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]},
    {"messages": conversation("Hi", "Well,"), "add_generation_prompt": False},
]


@pytest.fixture
def render(qmill, tmp_path):
    return Renderer(qmill, tmp_path)


@pytest.mark.parametrize("source", TEMPLATES, ids=range(len(TEMPLATES)))
def test_the_language_is_jinjas(render, source):
    assert render(source, VARIABLES) == jinja_render(compile_template(source), VARIABLES)


def public_templates():
    """Any folder of *.jinja files will do, such as llama.cpp's models/templates."""
    folder = os.environ.get("QMILL_TEST_TEMPLATES")
    return sorted(Path(folder).glob("*.jinja")) if folder else []


@pytest.mark.parametrize("path", public_templates(), ids=lambda path: path.stem)
def test_a_public_template_gives_what_jinja_gives(render, path):
    source = path.read_text(encoding="utf-8")
    template = compile_template(source)
    for variables in CONVERSATIONS:
        try:
            wanted = jinja_render(template, variables)
        except jinja2.exceptions.SecurityError:
            continue  # qmill lets a template change a list, as llama.cpp does
        except (jinja2.TemplateError, TypeError):
            assert "line" in render.fails(source, variables)
        else:
            assert render(source, variables) == wanted
            if "add_generation_prompt" in variables and "Well," in wanted:
                prefilled = wanted[: wanted.rindex("Well,") + len("Well,")]
                assert render(source, {"messages": variables["messages"]}) == prefilled


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{% include 'x' %}", "the tag 'include'"),
        ("{{ 1 | wordwrap }}", "the filter 'wordwrap'"),
        ("{{ 1 is escaped }}", "the test 'escaped'"),
        ("{{ 'a'.zfill(3) }}", "zfill"),
        ("{{ 'a' | trim(colour=1) }}", "no argument 'colour'"),
        ("{{ 2 ** 70 }}", "64 bits"),
        ("{{ missing.field }}", "missing"),
        ("{{ 'a' + 1 }}", "not an integer"),
        ("{{ 1 // 0 }}", "zero"),
        ("{{ raise_exception('No \x1b way') }}", "No \\x1b way"),
        ("{% if true %}", "endif"),
        ("{{ 'a", "inside a tag"),
        ("{{", "end"),
    ],
)
def test_a_fault_is_an_error_with_its_line(render, source, words):
    message = render.fails("one\n{# two #}\n" + source, HELLO)
    assert "line 3" in message and words in message


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{% set l = range(99999) | list %}{% for a in l if -1 in l %}{% endfor %}", "more steps"),
        ("{% for a in range(99999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "memory"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deep"),
        ("{{ " + "(" * 9999 + " }}", "deep"),
        ("{{ 1" + " + 1" * 9999 + " }}", "deep"),
        ("{% set l = [] %}{{ l.append(l) }}{{ l | tojson }}", "deep"),
        ("{{ 'a' * 10 ** 12 }}", "memory"),
        ("{{ range(10 ** 9) }}", "at most"),
        ("a" * (2 << 20), "the limit is"),
    ],
    ids=range(9),
)
def test_a_template_cannot_run_away(render, source, words):
    assert words in render.fails(source, HELLO)


def test_a_long_conversation_is_within_the_limits(render):
    variables = {"messages": conversation(*["word " * 100] * 4001)}
    assert render(CHATML, variables) == jinja_render(compile_template(CHATML), variables)


@pytest.mark.parametrize("trim", ["", " | trim"])
def test_a_last_reply_is_continued(render, trim):
    source = f"{{% for m in messages %}}[{{{{ m.content{trim} }}}}]{{% endfor %}}"
    wanted = "[Hi][Well," if trim else "[Hi][Well, "
    assert render(source, conversation("Hi", "Well, ")) == wanted


def test_a_role_that_the_template_skips_is_refused(render):
    misspelt = {"messages": [*conversation("Hi"), {"role": "User", "content": " Why? "}]}
    source = (
        "{% for m in messages if m.role in ['user', 'User'] %}{{ m.content | trim }}{% endfor %}"
    )
    assert render(source, misspelt) == "HiWhy?"
    assert "the role 'User'" in render.fails(source.replace("'User'", "'tool'"), misspelt)


def test_reasoning_beside_content_and_a_call_is_not_thinking(render):
    source = "{{ messages[1].thinking }}|{{ messages[1].reasoning_content }}"
    for content, wanted in [("", "Hm.|Hm."), ("Wait.", "|Hm.")]:
        call = CALLING[1] | {"content": content, "reasoning_content": "Hm."}
        assert render(source, {"messages": [CALLING[0], call, CALLING[2]]}) == wanted


def test_options_become_variables(render):
    source = "{{ enable_thinking }} {{ mood }} {{ messages | map(attribute='content') | join }}"
    options = ["--reasoning", "off", "--chat-template-kwargs", '{"mood": "calm"}', "-p", "!"]
    assert render(source, HELLO, *options) == "False calm Hi!"


def test_a_template_from_windows_is_the_same(render):
    assert render(b"\xef\xbb\xbf{% if true %}\r\na\r\n{% endif %}\r\n", HELLO) == "a\n"
    assert "UTF-16" in render.fails("a".encode("utf-16"), HELLO)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ([], "one or more messages"),
        ({"messages": "Hi"}, "must be a list"),
        ([{"content": "Hi"}], '"role"'),
        (HELLO | {"add_generation_prompt": "yes"}, "true or false"),
    ],
)
def test_a_malformed_conversation_is_refused(render, variables, words):
    assert words in render.fails(CHATML, variables)
