"""Keeps values in memory while a budget lasts, and in a temporary file after that.

The file has no name, so the system takes it back when its last user goes, however that happens.
"""

import contextlib
import mmap
import pickle
import tempfile
import threading
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Generic, Protocol, TypeVar

from duckclust.errors import DuckclustError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_ALIGN = 64


class Kept(Protocol[T_co]):
    def get(self) -> T_co: ...


@dataclass
class Budget:
    """The bytes that one query may hold, and the folder for the rest (none forbids spilling)."""

    free: float = float("inf")
    folder: str = ""
    refusal: str = "temp_directory is not set"  # Why there is no folder.
    files: "weakref.WeakSet[IO[bytes]]" = field(default_factory=weakref.WeakSet)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def take(self, size: int) -> bool:
        with self.lock:
            fits = size <= self.free
            if fits:
                self.free -= size
            return fits

    def give(self, size: int) -> None:
        with self.lock:
            self.free += size

    def close(self) -> None:
        """Give the files back now, whatever still refers to them. Nothing more can be spilled."""
        with self.lock:
            self.folder, self.refusal = "", "the query is over"
            for file in list(self.files):
                _close(file)

    def __reduce__(self) -> tuple[Any, ...]:
        return Budget, ()  # Another process has limits of its own.


class SpillFile:
    """One collection's share of a budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._file: IO[bytes] | None = None

    def keep(self, value: T) -> Kept[T]:
        size = value.nbytes  # type: ignore[attr-defined]
        return _Held(value, size, self.budget) if self.budget.take(size) else self._spill(value)

    def _spill(self, value: T) -> Kept[T]:
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        with self.budget.lock:
            if not self.budget.folder:
                raise DuckclustError(f"the rows do not fit in memory_limit, and {self.budget.refusal}.")
            file = self._file = self._file or self._open()
            start, spans = _seek_end(file, mmap.ALLOCATIONGRANULARITY), []
            for buffer in buffers:
                offset = _seek_end(file, _ALIGN) - start
                spans.append(slice(offset, offset + file.write(buffer.raw())))
            file.write(b"\0")  # An empty range cannot be mapped.
            file.flush()
            return Spilled(self, file, start, file.tell() - start, outline, spans)

    def _open(self) -> IO[bytes]:
        # DuckDB makes and removes that folder itself; until then its parent is on the same disk.
        wanted = Path(self.budget.folder).absolute()
        file = tempfile.TemporaryFile(dir=next(p for p in (wanted, *wanted.parents) if p.is_dir()))  # noqa: SIM115
        weakref.finalize(self, _close, file)
        self.budget.files.add(file)
        return file


def _close(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # On a full disk the last flush fails, and the file is closed all the same.
        file.close()


def _seek_end(file: IO[bytes], alignment: int) -> int:
    file.write(bytes(-file.tell() % alignment))
    return file.tell()


@dataclass(slots=True)
class _Held(Generic[T]):
    value: T
    size: int
    budget: Budget

    def get(self) -> T:
        return self.value

    def __del__(self) -> None:
        self.budget.give(self.size)


@dataclass(slots=True)
class Spilled:
    owner: SpillFile  # The file closes when its owner goes.
    file: IO[bytes]
    start: int
    length: int
    outline: bytes
    spans: list[slice]

    def get(self) -> Any:
        """The value, mapped from the file for as long as the caller holds it."""
        data = memoryview(mmap.mmap(self.file.fileno(), self.length, offset=self.start, access=mmap.ACCESS_COPY))
        return pickle.loads(self.outline, buffers=[data[span] for span in self.spans])
