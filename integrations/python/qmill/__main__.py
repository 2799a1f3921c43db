"""Hands the process over to the qmill command, which the package carries."""

import os
import signal
import sys

from qmill._library import FOLDER


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.execv(FOLDER / "qmill", ["qmill", *sys.argv[1:]])


if __name__ == "__main__":
    main()
