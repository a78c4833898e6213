"""A run's results as plain records, and as tables."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Timing:
    seconds: float = float("inf")
    core: float = float("inf")  # The fit alone.
    peak_mb: float = 0.0


@dataclass(frozen=True)
class Result:
    job: str
    data: str
    rows: int
    peer_name: str
    target: float
    ours: Timing
    peer: Timing
    quality: str

    @property
    def ratio(self) -> float:
        return self.peer.seconds / self.ours.seconds

    @property
    def function(self) -> str:
        return re.split(r"\W", self.job)[0]

    @property
    def cells(self) -> dict[str, str]:
        ours, peer = self.ours, self.peer
        return {
            "Job": self.job,
            "Table": self.data,
            "Peer": self.peer_name,
            "Ours, ms": _milliseconds(ours.seconds),
            "Peer, ms": _milliseconds(peer.seconds),
            "Ratio": f"{self.ratio:.{2 if self.ratio < 1 else 1 if self.ratio < 100 else 0}f}",
            "Target": f"{self.target:.2g}" + (" (miss)" if self.ratio < self.target else ""),
            "Fit alone": f"{peer.core / ours.core:.1f}" if ours.core and peer.core else "",
            "Peak MB, ours / peer": f"{ours.peak_mb:,.0f} / {peer.peak_mb:,.0f}",
            "Against the peer's result": self.quality,
        }

    def save(self, path: Path) -> None:
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def load(path: Path) -> list[Result]:
    records = map(json.loads, path.read_text().splitlines())
    return [Result(**own | {side: Timing(**own[side]) for side in ("ours", "peer")}) for own in records]


def table(results: list[Result], without: tuple[str, ...] = ()) -> str:
    names = [name for name in results[0].cells if name not in without]
    is_text = [name in ("Job", "Table", "Peer") or name.startswith("Against") for name in names]
    rule = f"|{'|'.join('---' if own else '--:' for own in is_text)}|"
    return "\n".join([line(names), rule, *(line([own.cells[name] for name in names]) for own in results)])


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"
