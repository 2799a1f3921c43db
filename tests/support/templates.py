"""Chat templates, rendered by Jinja2 as transformers sets it up, and by qmill."""

import json
import time

import jinja2
import jinja2.ext
import jinja2.sandbox
from gguf import TokenType

from support.models import byte_tokens
from support.text import write_vocabulary

SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}


class Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def compile_template(source):
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals |= {"raise_exception": raise_exception, "strftime_now": time.strftime}
    return environment.from_string(source)


def jinja_render(template, variables):
    usual = {"tools": None, "documents": None, "add_generation_prompt": True}
    return template.render(usual | SPECIAL | variables)


class Renderer:
    """Reads qmill's text off its tokens, in a vocabulary of bytes."""

    def __init__(self, qmill, folder):
        self.qmill, self.folder = qmill, folder
        self.model = write_vocabulary(
            folder / "bytes.gguf",
            model="gpt2",
            pre="gpt-2",
            tokens=[*byte_tokens(), *SPECIAL.values(), "ĀĀ"],
            token_type=[TokenType.NORMAL] * 256 + [TokenType.CONTROL] * 2 + [TokenType.NORMAL],
            merges=["Ā Ā"],
            bos_token_id=256,
            eos_token_id=257,
        )

    def arguments(self, source, variables):
        template, messages = self.folder / "template.jinja", self.folder / "messages.json"
        template.write_bytes(source.encode() if isinstance(source, str) else source)
        messages.write_text(json.dumps(variables))
        files = ["--chat-template-file", template, "--messages", messages]
        return ["tokenize", "-m", self.model, "--chat", *files]

    def __call__(self, source, variables, *options):
        pieces = [bytes([byte]) for byte in range(256)] + [b"<s>", b"</s>", b"\0\0"]
        ids = self.qmill(*self.arguments(source, variables), *options).split()
        return b"".join(pieces[int(token)] for token in ids).decode()

    def fails(self, source, variables):
        return self.qmill.fails(*self.arguments(source, variables))
