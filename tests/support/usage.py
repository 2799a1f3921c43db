"""What a command costs."""

import subprocess
import sys

# A child's peak counts its parent's, so a small process stands between pytest and the command.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024, usage.ru_utime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measured(*command):
    """The finished process, its peak of memory in bytes, and its seconds of CPU."""
    words = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
    result = subprocess.run(words, capture_output=True, text=True, timeout=300)
    peak, seconds = map(float, result.stdout.split()[-2:])
    return result, peak, seconds
