"""Timing us and our peers side by side, on one thread."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Entrant:
    """`run(prepare())` does `units` of a job. Only `run` is timed."""

    run: Callable[[Any], Any]
    prepare: Callable[[], Any] = lambda: None
    units: float = 1
    times: list[float] = field(default_factory=list)

    def lap(self):
        prepared = self.prepare()
        start = time.perf_counter()
        answer = self.run(prepared)
        self.times.append(time.perf_counter() - start)
        return answer

    def peak_megabytes(self):
        """What Python and NumPy allocate. A peer's own C++ memory does not show."""
        prepared = self.prepare()
        tracemalloc.start()
        self.run(prepared)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6


@dataclass
class Race:
    """A job, the ratio that we aim for, and `agree(ours, theirs)`, which compares two answers."""

    job: str
    target: float
    ours: Entrant
    peers: dict[str, Entrant]
    agree: Callable[[Any, Any], bool]

    def result(self, laps=7, patience=3.0):
        """Return the row of a table. Entrants take turns, and each counts its best lap."""
        ours = self.ours.lap()  # the first lap also compiles and imports
        agreed = all([self.agree(ours, peer.lap()) for peer in self.peers.values()])  # noqa: C419 (every peer runs)
        for _ in range(laps):
            for entrant in (self.ours, *self.peers.values()):
                if sum(entrant.times[1:]) < patience and (entrant is self.ours or entrant.times[0] < 3 * patience):
                    entrant.lap()
        seconds = {name: min(peer.times) / peer.units for name, peer in self.peers.items()}
        fastest, own = min(seconds, key=seconds.get), min(self.ours.times) / self.ours.units
        slow = min(self.peers[fastest].times) > patience
        return {
            "job": self.job,
            "ours": duration(own),
            "fastest peer": fastest,
            "its time": duration(seconds[fastest]),
            "ratio": seconds[fastest] / own,
            "target": float(self.target),
            "met": seconds[fastest] / own >= self.target,
            "agree": agreed,
            "our MB": self.ours.peak_megabytes(),
            "its MB": float("nan") if slow else self.peers[fastest].peak_megabytes(),
        }


def duration(seconds):
    size, unit = next((u for u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= u[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"
