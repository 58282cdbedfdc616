"""`task=label`: the main job."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.load.arrivals import Arrivals
from mdrl_scale.load.reading import read_rows
from mdrl_scale.load.remembered import Memory
from mdrl_scale.metrics.examples import class_examples
from mdrl_scale.metrics.facts import column_facts, describe, model_facts
from mdrl_scale.metrics.passes import PASSES, pass_facts, with_this_pass
from mdrl_scale.metrics.space import picture
from mdrl_scale.model.model import check_replaceable
from mdrl_scale.output.export import export
from mdrl_scale.output.predictions import write_labels
from mdrl_scale.pipeline import label_rows
from mdrl_scale.report.next_step import after_labelling
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.review.ask import ask
from mdrl_scale.review.files import Review
from mdrl_scale.review.live.pool import write_pool
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key, write_json


def run(config: Config, job: Job) -> Outcome:
    folder = Path(config.output)
    check_replaceable(folder / "model")
    memory = Memory.of(config, job)
    data = read_rows(config, job, memory=memory)
    arrivals = Arrivals.of(data, config, job)
    result = label_rows(arrivals.with_audits(data, job), config, job)
    data = result.data

    with job.clock.measure("report"):
        metrics = describe(result, job)
        about: Bundle = {
            "config": replace(config, data=config.data.absolute()).to_stored(),
            "working_folder": str(Path.cwd()),
            "data_key": data.key,
            "run_key": content_key(data.key, data.labels.values, result.fit.ensemble.state()),
            **model_facts(result, metrics),
        }
        metrics["column_importance"] = column_facts(data, result.model, job)
        history = with_this_pass([folder, *config.data.label_folders], result, metrics, job)
        metrics |= pass_facts(history)
        questions = ask(result, config.review, job, arrivals.checksum)
        metrics["review"] = dict(Counter(one.reason for one in questions))
        telling = [one["column"] for one in metrics["column_importance"] or []]
        review = Review.of(questions, data, config.data, job, telling)
        shown, examples = picture(result, job), class_examples(result, job)
    job.stop_if_asked()
    with job.clock.measure("write"):
        if job.ranks.first:
            # While metrics.json is absent, the folder is between two runs.
            (folder / "metrics.json").unlink(missing_ok=True)
        files = write_labels(folder, result, about["run_key"], config, job)
        files += arrivals.write(folder, job)
        earlier = memory.save(folder, data, review.page.answers_file, job)
        files += [*review.write(folder, job, config.review.label_studio, earlier), PASSES, "model"]
        files += write_pool(folder, result, questions, metrics, config, job)
        if config.export:
            files += export(folder, result, job)
        if job.ranks.first:
            write_json(folder / PASSES, history)
            replace(result.model, about=about).save(folder / "model")
    step = None
    if job.ranks.first:
        step = after_labelling(metrics, config, earlier or [], review.page.answers_file)
    return Outcome({**metrics, "files": files}, shown, examples, step)
