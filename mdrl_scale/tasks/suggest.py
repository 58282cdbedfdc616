"""`task=suggest`: the first rows to label, before there are any labels."""

from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.load.reading import read_data
from mdrl_scale.load.remembered import Memory
from mdrl_scale.metrics.facts import data_facts
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.review.files import Review
from mdrl_scale.review.next_rows import draw_pool, first_rows_to_label
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job


def run(config: Config, job: Job) -> Outcome:
    folder, memory = Path(config.output), Memory.of(config, job)
    data = read_data(config, job, need_labels=False, memory=memory)
    with job.clock.measure("suggest"):
        features, count = FeatureSet.of(data, job), config.review.rows
        pool = draw_pool(data, count, job.seed)
        pool = pool if data.unreadable is None else pool[~data.unreadable[pool]]
        points = features.scaled(features.raw_space(config.embed))[pool]
        rows = pool[first_rows_to_label(points, data.labels.take(pool).labelled, count)]
        questions = [Question(int(row), "label_next") for row in rows]
        review = Review.of(questions, data, config.data, job)
    earlier = memory.save(folder, data, review.page.answers_file, job)
    files = review.write(folder, job, config.review.label_studio, earlier)
    text = [
        f"Label as many of the {len(rows):,} rows as you can, from the top: open review.html in a "
        "browser, or fill in `label` in review.csv.",
        "Then run again without task=suggest, and name the file of answers in data.labels.",
    ]
    if config.review.remember and memory.is_of(folder):
        text.append(f"Answers that lie in {folder} need no naming, if that stays the output.")
    return Outcome({"data": data_facts(data), "files": files, "text": text})
