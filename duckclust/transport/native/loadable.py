"""Builds the extension file that any client of DuckDB can load, for this Python environment."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from find_libpython import find_libpython

from duckclust.errors import DuckclustError
from duckclust.transport.native.link import API_VERSION, HOST_VARIABLE

NAME = "duckclust.duckdb_extension"

_FIELD_BYTES, _SIGNATURE_BYTES = 32, 256


def build(folder: Path, version: str, relays_ctrl_c: bool = False) -> Path:
    """With `relays_ctrl_c`, the client's own handler of that signal also stops a fit."""
    if duckdb.__version__.startswith("1."):  # That client aborts at exit in a Python that was never finalised.
        raise DuckclustError(f"this needs version 2 of the duckdb package, and has {duckdb.__version__}. Upgrade it.")
    target = folder.resolve() / NAME
    defines = {"LIBPYTHON": _libpython(), "EXECUTABLE": sys.executable, "BOOTSTRAP": _bootstrap(relays_ctrl_c)}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # A client may have the old file mapped.
        built = Path(scratch) / NAME
        _compile(built, defines)
        with built.open("ab") as file:
            file.write(_footer(version))
        built.replace(target)
    return target


def _compile(target: Path, defines: dict[str, str]) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise DuckclustError(f"this needs a C compiler, and there is no {compiler[0]!r}. Install one, or set CC.")
    flags = [f"-D{name}={json.dumps(text, ensure_ascii=False)}" for name, text in defines.items()]
    source = Path(__file__).with_name("stub.c")
    done = subprocess.run([*compiler, "-shared", "-fPIC", *flags, source, "-o", target, "-ldl"], capture_output=True)
    if done.returncode:
        raise DuckclustError(f"{compiler[0]} could not build the extension: {done.stderr.decode(errors='replace')}")


def _libpython() -> str:
    if os.name != "posix":
        raise DuckclustError("the loadable extension can be built on Linux and macOS only.")
    found = find_libpython()
    if not found:
        raise DuckclustError(
            "this needs Python as a shared library, and this Python has none. "
            "Install its libpython package, or use a Python built with --enable-shared."
        )
    return str(found)


def _bootstrap(relays_ctrl_c: bool) -> str:
    """It must not link the Python client's copy of DuckDB, which only reads files here."""
    root = str(Path(__file__).parents[3])
    lines = [
        f"import sys; sys.path.append({root!a}); sys._xoptions[{HOST_VARIABLE!r}] = 'python'".replace("%", "%%"),
        f"import duckclust.embedded; duckclust.embedded.enter(%p, %p, {relays_ctrl_c})",
    ]
    return "\n".join(lines)


def _footer(version: str) -> bytes:
    """What DuckDB checks before it loads a file: eight fields, the last first, and room for a signature."""
    with duckdb.connect() as con:
        [(platform,)] = con.execute("PRAGMA platform").fetchall()
    fields = "4", platform, API_VERSION, f"v{version}", "C_STRUCT", "", "", ""
    return b"".join(field.encode().ljust(_FIELD_BYTES, b"\0") for field in fields[::-1]) + bytes(_SIGNATURE_BYTES)
