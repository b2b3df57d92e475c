"""Times contenders in turn, and prints their ratios against targets."""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

MB = 1024 * 1024

Work = Callable[[], object]
Contender = Callable[[], AbstractContextManager[Work]]
"""Sets a run up, gives the work to time, and checks the result when the block ends."""


@contextmanager
def _checked(work: Work, expected: object) -> Iterator[Work]:
    results = []
    yield lambda: results.append(work())
    require(results[0], expected)


def returning(expected: object, work: Work) -> Contender:
    """Work that needs no set-up, and is checked by what it returns."""
    return partial(_checked, work, expected)


def require(found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"wrong result: {found!r} instead of {expected!r}")


def race(contenders: Mapping[str, Contender], runs: int, warm_up: bool = True) -> dict[str, float]:
    """The median seconds of each. They take turns, so that a slow spell falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(runs + warm_up):
        for name, contender in contenders.items():
            with contender() as work:
                start = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[warm_up:]) for name, each in times.items()}


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.5 else f"{seconds * 1000:.3g} ms"


def megabytes(size: float) -> str:
    return f"{size / MB:.0f} MB"


def private_memory(pid: int, field: str) -> int:
    """The bytes of a process's VmRSS or VmHWM, less the shared memory that it has touched."""
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return (int(status[field]) - int(status["RssShmem"])) * 1024


@dataclass
class Report:
    """Prints a Markdown table as the results come in."""

    runs: int
    charts: dict[str, dict[str, float]] = field(default_factory=dict)

    def begin(self, title: str) -> None:
        print(f"\n{title}\n\n| Work | Ours | Beside | Theirs | Ratio | Target |")
        print("|---|--:|---|--:|--:|---|", flush=True)

    def compare(
        self,
        work: str,
        ours: float,
        beside: str,
        theirs: float,
        at_most: float | None = None,
        unit: Callable[[float], str] = duration,
    ) -> None:
        ratio = ours / theirs
        target = ""
        if at_most is not None:
            target = f"≤ {at_most:.3g}" + ("" if ratio <= at_most else ", **missed**")
        cells = work, unit(ours), beside, unit(theirs), f"{ratio:.3g}", target
        print("| " + " | ".join(cells) + " |", flush=True)
