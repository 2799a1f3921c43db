"""Vocabulary files, and text that is hard to tokenize."""

import random
from pathlib import Path

import gguf

WORDS = """
    the quick brown fox jumps over lazy dogs Hello WORLD tokenizer naïve Straße
    's 't 're 've 'm 'll 'd 'S 'RE 'Ll ' " ... !? (x) {} += -> _ #include
    1 23 456 7890 3.14 ½ ٣٤ Ⅷ ² привет мир 你好 世界 こんにちは 한국어 مرحبا नमस्ते
"""
FRAGMENTS = [
    *WORDS.split(),
    *["😀", "👩\u200d🚀", "e\u0301", "\0", "\x1b", "\x1c", "\x7f", "\ufeff", "\u180e"],
    *[" ", " ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n", "\v", "\f"],
    *["\x85", "\xa0", "\u2003", "\u2028", "\u3000"],
]


def varied_text(seed, count, extra=()):
    """`count` fragments of many scripts, digits, spaces and controls, in a seeded order."""
    return "".join(random.Random(seed).choices([*FRAGMENTS, *extra], k=count))


def write_vocabulary(path, chat_template=None, **entries):
    """Writes a GGUF with no tensors. Each keyword is a tokenizer.ggml key, left out if None."""
    writer = gguf.GGUFWriter(path, "llama")
    if chat_template is not None:
        writer.add_chat_template(chat_template)
    for key, value in entries.items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            writer.add_key_value(f"tokenizer.ggml.{key}", value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def tokenize(qmill, model, text, *options):
    """Our ids for a string or for bytes."""
    data = text.encode() if isinstance(text, str) else text
    output = qmill("tokenize", "-m", model, "-f", "-", *options, input=data)
    return [int(token) for token in output.split()]


def tokenize_chat(qmill, model, messages):
    """Our ids for a conversation, given as chat templates take it."""
    arguments = []
    for message in messages:
        arguments += ["-sys" if message["role"] == "system" else "-p", message["content"]]
    return [int(token) for token in qmill("tokenize", "-m", model, "--chat", *arguments).split()]


def conversation(*turns, system=None):
    """Messages for turns that alternate between the user and the assistant."""
    messages = [] if system is None else [{"role": "system", "content": system}]
    roles = ["user", "assistant"]
    return messages + [{"role": roles[i % 2], "content": text} for i, text in enumerate(turns)]


def english():
    """Prose that every Debian system has."""
    names = ["GPL-3", "Apache-2.0", "GFDL-1.3", "MPL-2.0", "LGPL-2.1", "GPL-2"]
    return "".join((Path("/usr/share/common-licenses") / name).read_text() for name in names)
