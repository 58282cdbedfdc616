"""Which labels are answers to a review, and why their rows were asked about."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from mdrl_scale.data.raw_labels import RawLabels

Reason = Literal["unknown_group", "label_next", "suspect_label", "audit"]
REASONS = get_args(Reason)

_no_rows = partial(np.empty, 0, np.int64)


@dataclass(frozen=True)
class Answers:
    """Each is a sorted list of rows."""

    audit: np.ndarray = field(default_factory=_no_rows)  # drawn at random
    suggested: np.ndarray = field(default_factory=_no_rows)  # picked for being hard
    confirmed: np.ndarray = field(default_factory=_no_rows)  # looked at in a review, or twice
    skipped: np.ndarray = field(default_factory=_no_rows)  # audit rows above an answered one
    not_reached: np.ndarray = field(default_factory=_no_rows)  # audit rows below the last

    def with_source(self, given: RawLabels, answered: np.ndarray, again: np.ndarray) -> "Answers":
        """`answered` has the entries that hold a label, and `again` those whose row had one."""
        if given.rows is None:
            return self
        found = {"confirmed": again}
        if (reasons := given.reasons) is not None:
            asked = np.flatnonzero(reasons == "audit")
            audit = np.intersect1d(asked, answered)
            blank = np.setdiff1d(asked, audit) if len(audit) else audit
            found = {
                "audit": audit,
                "suggested": answered[np.isin(reasons[answered], ["label_next", "unknown_group"])],
                "confirmed": np.union1d(again, answered[reasons[answered] != ""]),
                "skipped": blank[blank < audit.max(initial=0)],
                "not_reached": blank[blank > audit.max(initial=0)],
            }
        rows = {name: given.rows[entries] for name, entries in found.items()}
        joined = {
            name: np.union1d(getattr(self, name), new[new >= 0]) for name, new in rows.items()
        }
        return replace(self, **joined)

    def settled(self, labelled: np.ndarray) -> "Answers":
        """A skipped audit row that another file labels is part of the audit after all."""
        audit = np.union1d(self.audit, self.skipped[labelled[self.skipped]])
        skipped = np.setdiff1d(self.skipped, audit)
        not_reached = np.setdiff1d(self.not_reached[~labelled[self.not_reached]], skipped)
        return Answers(
            audit, np.setdiff1d(self.suggested, audit), self.confirmed, skipped, not_reached
        )
