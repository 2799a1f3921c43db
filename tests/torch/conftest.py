import os

from support.package import use_checkout

use_checkout()
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # other suites share the cores
