"""Replays generated inputs through the fuzz targets, in each build that has the quick tests."""

import subprocess

import pytest
from fuzz import corpus


@pytest.mark.parametrize("target", corpus.TARGETS)
def test_seeds_and_damaged_copies_do_no_harm(qmill, tmp_path, target):
    paths = corpus.write(target, tmp_path, damaged_copies=200)
    program = qmill.build / "tests" / "fuzz" / f"fuzz_{target}"
    result = subprocess.run([program, *paths], capture_output=True, timeout=300)
    log = result.stderr.decode(errors="replace")
    assert result.returncode == 0, log[log.rfind("Running: ") :]
    assert log.count("Running: ") == len(paths)
