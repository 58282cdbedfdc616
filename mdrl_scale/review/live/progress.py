"""Say where the result stands after the live answers, starting from the run's own figures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """Where the result stands after the answers so far."""

    estimate: float | None  # of the target's main measure
    interval: tuple[float, float] | None
    accepted: float | None  # the share of the rows
    worth_it: bool | None  # whether more answers are; None while it is too early to say
