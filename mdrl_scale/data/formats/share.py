"""Describe the part of a file, or of a run of files, that one rank reads."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Share:
    """A span in exact fractions of the whole, so that neighbours have no gap and no overlap."""

    start: Fraction = Fraction(0)
    stop: Fraction = Fraction(1)

    @classmethod
    def of_rank(cls, rank: int, size: int) -> "Share":
        """Return the share of one of `size` ranks."""
        return cls(Fraction(rank, size), Fraction(rank + 1, size))

    def of(self, count: int) -> slice:
        """Return this share's slice of `count` items."""
        return slice(int(self.start * count), int(self.stop * count))

    def within(self, before: int, size: int, total: int) -> "Share":
        """Return this share's part of a file of `size` bytes that starts at `before` of `total`."""
        ends = ((end * total - before) / size for end in (self.start, self.stop))
        return Share(*(min(max(end, Fraction(0)), Fraction(1)) for end in ends))


WHOLE = Share()
