"""CI tests some formats at each commit: those that cmake/cpu_formats.cmake then builds."""

import os

SEED = os.environ.get("QMILL_SAMPLE_SEED", "")
TURNS = 4


def sampled(names):
    """So many seeds in a row cover them all. With no seed, it is all of them."""
    return sorted(names)[int(SEED) % TURNS :: TURNS] if SEED else sorted(names)
