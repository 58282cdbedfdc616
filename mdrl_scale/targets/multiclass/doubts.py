"""Warnings that follow from the estimate. Each has its own cause, so none hides another."""

from mdrl_scale.runtime.job import Job

_WIDE = 0.25


def warn_of_no_estimate(job: Job) -> None:
    job.warn(
        "No class has labels on two rows that differ, so none can be held out: accuracy is not "
        "estimated, and confidence is not calibrated. The rows of one group count as one.",
        "Label the `label_next` rows of review.csv.",
    )


def warn_if_wide(interval: list[float], job: Job) -> None:
    if interval[1] - interval[0] > _WIDE:
        job.warn(
            "There are too few labels to estimate the accuracy closely.",
            "Label more rows, drawn at random.",
        )
