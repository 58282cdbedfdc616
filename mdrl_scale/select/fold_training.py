"""Train a round's networks for the folds that this rank owns."""

from functools import partial

from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.embed import Embedding
from mdrl_scale.runtime.job import Job
from mdrl_scale.stages import Stages


def train_folds(folds: list[Stages], choice: SpaceChoice, job: Job) -> None:
    """A collective: train the built-in networks as one stack, and any others in turn."""
    # The schedule follows from all folds, so that the number of ranks does not change it.
    counts = [int(one.rounds[choice.round].labels.labelled.sum()) for one in folds]
    labels = min((count for part in job.ranks.gather(counts) for count in part), default=0)
    trained: dict[int, Embedding] = {}

    def fit(place: int, job: Job) -> Embedding:
        config = folds[place].config
        settings = config.embed.for_training
        if settings.name != "mdrl" or settings.encoder is not None:
            return folds[place].fit_alone(choice, job)
        if place not in trained:  # the folds before it were stored
            from mdrl_scale.embed.stack import fit_stack

            data = [one.training_data(choice) for one in folds[place:]]
            trained.update(enumerate(fit_stack(data, labels, settings, config.trainer, job), place))
        # Alone, a network that collapses is tried again more gently.
        return folds[place].fit_alone(choice, job) if trained[place].collapsed else trained[place]

    for place, stages in enumerate(folds):
        if not job.stop.is_set():
            stages.train(choice, partial(fit, place))
    job.stop_if_asked()
