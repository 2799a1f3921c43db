"""The times of launches that were made with `qmill_profile`."""

import dataclasses

from qmill._function import Function, LoopTime


@dataclasses.dataclass
class KernelTime:
    name: str
    launches: int = 0
    seconds: float = 0
    loops: list[LoopTime] = dataclasses.field(default_factory=list)


_totals: dict[Function, KernelTime] = {}


def record(name: str, function: Function, seconds: float) -> None:
    total = _totals.setdefault(function, KernelTime(name))
    total.launches += 1
    total.seconds += seconds


def profile_times() -> list[KernelTime]:
    """An entry for each compiled form of a kernel, the slowest first."""
    times = [dataclasses.replace(total, loops=f.loop_times()) for f, total in _totals.items()]
    return sorted(times, key=lambda time: -time.seconds)


def profile_report() -> str:
    """The same as a table. A loop's time is summed over the workers, inner loops and all."""
    lines = [f"{'ms':>10} {'runs':>10}  kernel and loops"]
    for kernel in profile_times():
        lines.append(f"{kernel.seconds * 1e3:10.3f} {kernel.launches:10}  {kernel.name}")
        for loop in kernel.loops:
            if loop.runs > 0:
                lines.append(f"{loop.seconds * 1e3:10.3f} {loop.runs:10}    {loop.place}")
    return "\n".join(lines)
