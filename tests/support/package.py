"""Makes the checkout's Python package, over the build's libraries, the one that tests import."""

import atexit
import os
import shutil
import sys
import tempfile

from support.build import BUILD, ROOT


def use_checkout(*folders):
    """Holds for child processes too. Each compiler gets an empty cache."""
    paths = [str(ROOT / folder) for folder in ("integrations/python", "tests", *folders)]
    caches = tempfile.mkdtemp(prefix="qmill-caches-")
    atexit.register(shutil.rmtree, caches, ignore_errors=True)
    sys.path[:0] = paths
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    os.environ["QMILL_LIBRARY"] = str(BUILD / "libqmill.so")
    os.environ["QMILL_CACHE_DIR"] = f"{caches}/qmill"
    os.environ["TRITON_CACHE_DIR"] = f"{caches}/triton"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{caches}/inductor"
