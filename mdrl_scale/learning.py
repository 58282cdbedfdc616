"""All that a job has learnt from the labels, before they judge it."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.fit import Fit
from mdrl_scale.hints.evidence import Sources
from mdrl_scale.labels.screening.screen import Screening
from mdrl_scale.model import Model
from mdrl_scale.predictions import Assessment
from mdrl_scale.select.plan import Plan
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut
from mdrl_scale.trust.label_mass import UnknownShare


@dataclass(frozen=True)
class Learning:
    """What each step from screening to extending found."""

    data: Dataset  # with the features of its texts and images
    screening: Screening
    plan: Plan
    seeds: np.ndarray  # unlabelled rows that taught a class which lacked labels
    tuning: list[Bundle]  # the backbones' training curves
    fit: Fit
    unknown: UnknownShare
    model: Model
    found: Assessment  # of this rank's local rows
    held_out: HeldOut  # the plan's, resampled to be like all rows
    sources: Sources | None  # what was learnt of the votes
    llm: Bundle | None  # what was asked of one
