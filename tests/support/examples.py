"""Takes examples from pages, builds them and runs them."""

import re
import subprocess

from support.build import BUILD


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S))


def run(*command):
    """Runs a command that must succeed, and returns its standard output."""
    result = subprocess.run(command, input=b"Say hello.", capture_output=True, timeout=600)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]
    return result.stdout.decode(errors="replace")


def build_c(source, headers):
    """Links a program to the build's shared libraries, in the current folder. Returns its path."""
    libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lqmill-model", "-lqmill", "-lm"]
    run("cc", "-std=c11", "-Wall", "-Werror", f"-I{headers}", source, *libraries)
    return "./a.out"
