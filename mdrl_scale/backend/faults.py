"""Let every rank hear of a fault that only one has met."""

from collections.abc import Callable
from typing import TypeVar

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import MDRLError, Preempted

T = TypeVar("T")


def gather_or_raise(work: Callable[[], T], ranks: Ranks) -> list[T]:
    """A collective: each rank's result of `work`, which must hold no collective itself.

    If it is refused or stopped on any, all raise the error of the first such rank.
    """
    try:
        result: T | BaseException = work()
    except (MDRLError, Preempted) as error:
        result = error
    results = []
    for one in ranks.gather(result):
        if isinstance(one, BaseException):
            raise one
        results.append(one)
    return results
