"""Runs Python in another process, for what a test cannot do to its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
TIMEOUT = 600  # Long enough to compile every kernel that a script needs.


def environment(**changes):
    return os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in changes.items()}


def python(*arguments, cwd=ROOT, code=0, **variables):
    """Run to the end, and check the exit code."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == code, f"{done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def script(folder, text):
    """A file, since DuckDB takes `python -c` for an interactive session."""
    path = folder / "script.py"
    path.write_text(textwrap.dedent(text))
    return path
