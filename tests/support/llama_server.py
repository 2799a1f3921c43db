"""llama.cpp's servers, on the loopback interface."""

import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager


@contextmanager
def serving(command, log, environment=None):
    """Starts a server on a free loopback port, and gives the port once it listens."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(words, stdout=output, stderr=output, env=environment)
    try:
        for _ in range(600):
            assert server.poll() is None, log.read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        else:
            raise TimeoutError(log.read_text())
        yield port
    finally:
        server.kill()
        server.wait()


def post(port, path, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://127.0.0.1:{port}{path}"
    for _ in range(600):
        try:
            with direct.open(url, json.dumps(body).encode(), timeout=120) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            assert error.code == 503, error.read()  # it is still loading
            time.sleep(0.1)
    raise TimeoutError
