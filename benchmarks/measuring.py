"""What the sections of the figures share: a row, and a fair race."""

import time
from typing import NamedTuple


class Row(NamedTuple):
    """`value` should be at least (">=") or at most ("<=") `target`, which is None if there is none."""

    job: str
    against: str
    value: float
    sense: str = ">="
    target: float | None = None
    seconds: float | None = None
    other_seconds: float | None = None
    unit: str = "x"

    @property
    def met(self):
        return self.target is None or (
            self.value >= self.target if self.sense == ">=" else self.value <= self.target
        )


def race(calls, seconds=0.6, rounds=2, slow=8):
    """The best warm time of each call. They take turns, so that all meet the same state of the machine.

    Each turn has two calls or more, as the first may pay for memory that the system had taken back.
    A call that takes over `slow` seconds is run only once: warm it on smaller data first.
    """

    def once(call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    best = {name: once(call) for name, call in calls.items()}
    for _ in range(rounds):
        for name, call in calls.items():
            taken = []
            while best[name] < slow and (len(taken) < 2 or sum(taken) < seconds / rounds):
                taken.append(once(call))
            best[name] = min([best[name], *taken])
    return best


def faster(job, peer, target, ours, theirs):
    return Row(job, peer, theirs / ours, ">=", target, ours, theirs)


def no_slower(job, other, target, ours, theirs):
    return Row(job, other, ours / theirs, "<=", target, ours, theirs)
