"""What the tests need to know about the sources and the build."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def cmake_setting(build, name):
    """A variable of the build's CMake cache."""
    return re.search(rf"^{name}:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M)[1]
