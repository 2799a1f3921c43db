"""Holds several conversations at once. They share passes of the model, and stay in its cache.

python serve.py model.gguf 'Why is the sky blue?' 'Name three fruits.'
"""

import asyncio
import sys

import qmill


async def converse(model: qmill.Model, opening: str) -> None:
    messages = []
    for question in (opening, "Now say it in five words."):
        messages.append({"role": "user", "content": question})
        reply = model.chat(messages, max_tokens=64, sampling=qmill.Sampling(temperature=0))
        answer = "".join([piece async for piece in reply])
        messages.append({"role": "assistant", "content": answer})
        cached = f"{reply.reused_tokens} of {reply.prompt_tokens} tokens were cached"
        print(f"> {question} ({cached})\n{answer}\n")


async def main(path: str, openings: list[str]) -> None:
    model = qmill.Model(path)
    await asyncio.gather(*(converse(model, opening) for opening in openings))


asyncio.run(main(sys.argv[1], sys.argv[2:]))
