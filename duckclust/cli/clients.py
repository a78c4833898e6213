"""The commands for other clients of DuckDB: `extension` and `shell`."""

import signal
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from duckclust import extras
from duckclust.functions import FUNCTIONS
from duckclust.sqltext import literal
from duckclust.transport import macros
from duckclust.transport.native import loadable

_HEADING = "-- Written by `duckclust extension`. Run it on each connection.\n"


def build_extension(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    init = folder / "init.sql"
    if init.exists() and not init.read_bytes().startswith(_HEADING.encode()):
        raise FileExistsError(f"{init} is there already, and is not duckclust's. Name another folder.")
    extension = loadable.build(folder, metadata.version("duckclust"))
    statements = [f"LOAD {literal(str(extension))}", *macros.statements(FUNCTIONS, [], "temp")]
    init.write_text(_HEADING + "".join(f"{statement};\n" for statement in statements), encoding="utf-8")
    print(extension, init.resolve(), sep="\n")


def run_shell(arguments: list[str]) -> int:
    """The macros are written for the database at hand, so that they give way to its own. Returns the exit status."""
    extras.require("duckdb_cli", "shell")
    with tempfile.TemporaryDirectory() as folder:
        extension = loadable.build(Path(folder), metadata.version("duckclust"), relays_ctrl_c=True)
        script = Path(folder) / "macros.sql"
        written = f"COPY ({macros.query(FUNCTIONS)}) TO {literal(str(script))} (FORMAT csv, HEADER false, QUOTE '')"
        commands = f"LOAD {literal(str(extension))}; {written}", f".read '{script}'"
        flags = ["-unsigned", *(word for command in commands for word in ("-cmd", command))]
        with subprocess.Popen([sys.executable, "-m", "duckdb_cli", *flags, *arguments]) as shell:
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)  # It is the shell's to handle.
            try:
                return shell.wait()
            finally:
                signal.signal(signal.SIGINT, previous)
