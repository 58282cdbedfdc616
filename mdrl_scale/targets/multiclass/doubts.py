"""Warnings that follow from the estimate. Each has its own cause, so none hides another."""

import numpy as np

from mdrl_scale.runtime.job import Job

_WIDE = 0.25


def warn_of_no_estimate(job: Job) -> None:
    job.warn(
        "No class has labels on two rows that differ, so none can be held out: accuracy is not "
        "estimated, and confidence is not calibrated. The rows of one group count as one.",
        "Label the `label_next` rows of review.csv.",
    )


def warn_of_left_out(counts: np.ndarray, job: Job) -> None:
    """`counts` are the labels of the classes that no fold held out."""
    if not len(counts):
        return
    single = counts.max() == 1  # or its few labels all lie in folds that were not run
    job.warn(
        "The accuracy can't be estimated as a whole: the classes with "
        f"{'one label' if single else 'the fewest labels'} ({len(counts):,} of them) were never "
        "held out.",
        "Give each class a second label."
        if single
        else "Give those classes more labels. With data.group, take them from other groups.",
    )


def warn_if_wide(interval: list[float], job: Job) -> None:
    if interval[1] - interval[0] > _WIDE:
        job.warn(
            "There are too few labels to estimate the accuracy closely.",
            "Label more rows, drawn at random.",
        )


def warn_if_no_gain(
    accuracy: float, commonest: float, margin: float, partial: bool, job: Job, weighted: bool
) -> None:
    """`margin` is the lead that chance could give, and `partial` says that a class is left out."""
    where = "on the held-out labels" + " of the other classes" * partial
    where += ", with each class weighted as `objective` and `costs` ask" * weighted
    figures = f"{accuracy:.1%} against {commonest:.1%} {where}"
    if accuracy <= commonest + 1e-9:
        job.warn(
            f"The result looks no better than always guessing the commonest class: {figures}.",
            "Check that the features can tell the classes apart, and that the labels line up. "
            "If they do, label more rows.",
        )
    elif accuracy <= commonest + margin:
        job.warn(
            f"The result may be no better than always guessing the commonest class: {figures}, "
            "and there are too few labels to tell that lead from chance.",
            "Label more rows, drawn at random.",
        )
