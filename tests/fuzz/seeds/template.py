"""Each part of the template language, with a conversation."""

import json

from support.models import CHATML
from support.template_cases import TEMPLATES, VARIABLES


def seeds(folder):
    yield CHATML.encode()
    for source in TEMPLATES:
        yield f"{source}\0{json.dumps(VARIABLES)}".encode()
