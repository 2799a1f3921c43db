"""What a program writes to stderr, call by call. Another writer can cut in between two calls."""

import socket
import subprocess


def writes_to_stderr(*command):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": theirs}
    with ours, theirs, subprocess.Popen(list(map(str, command)), **streams):
        theirs.close()
        writes = iter(lambda: ours.recv(1 << 20), b"")
        return [data.decode(errors="replace") for data in writes]
