"""Let every rank hear of a fault that only one has met."""

from collections.abc import Callable
from typing import TypeVar, cast

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import MDRLError, Preempted

T = TypeVar("T")


def gather_or_raise(work: Callable[[], T], ranks: Ranks) -> list[T]:
    """A collective: return each rank's result of `work`, which must hold no collective itself.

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


def on_first_rank(work: Callable[[], T], ranks: Ranks) -> T:
    """A collective: do `work` on the first rank alone, and give all its result or its error."""
    return cast(T, gather_or_raise(lambda: ranks.first and work(), ranks)[0])
