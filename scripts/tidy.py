"""Usage: tidy.py BUILD JOBS

Runs clang-tidy, in parallel, on each source of a configured build. A source that the build compiles
several times is checked once.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

DATABASE = "compile_commands.json"


def is_clean(database_folder: str, source: str) -> bool:
    command = ["clang-tidy", "--quiet", "-p", database_folder, source]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main(build: Path, jobs: int) -> int:
    commands = {
        entry["file"]: entry
        for entry in json.loads((build / DATABASE).read_text())
        if not Path(entry["file"]).is_relative_to(build.resolve())
    }
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        Path(folder, DATABASE).write_text(json.dumps(list(commands.values())))
        failures = list(pool.map(partial(is_clean, folder), commands)).count(False)
    print(f"clang-tidy: {len(commands)} files, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
