"""Review pages of small tables, with questions that the test chooses."""

from mdrl_scale.config import DataSettings
from mdrl_scale.load import load_dataset
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.content import write_table

MANY = [f"{verb}_{n:02}_of_the_long_catalogue" for verb in ("card", "loan") for n in range(39)][:77]


def written(folder, questions, settings=(), telling=(), **columns):
    """The page of a table. Returns the table's settings."""
    settings = {"path": write_table(folder / "t.parquet", **columns), **dict(settings)}
    settings |= {"label": "label"} if "label" in columns else {}
    data = load_dataset(DataSettings(**settings), Job(), need_labels=False)
    Review.of(questions, data, DataSettings(**settings), Job(), telling).write(folder, Job())
    return settings


def of_texts(folder, questions, classes=MANY):
    """Row n has class n. Ten rows with no label follow, and then each class again."""
    body = [f"the text of row {n}" for n in range(2 * len(classes) + 10)]
    return written(folder, questions, body=body, label=[*classes, *[None] * 10, *classes])


def hinted(row, reason="label_next", codes=(4, 2, 60, 0, 1), **more):
    likeliest = [(code, 0.5 ** (place + 1)) for place, code in enumerate(codes)]
    examples = [(code, code) for code in codes[:4]]
    return Question(row, reason, codes[0], likeliest=likeliest, examples=examples, **more)


def labels_read(settings, answers):
    data = load_dataset(DataSettings(**settings, labels=str(answers)), Job())
    return [
        data.labels.target.classes[code].item() if code >= 0 else None
        for code in data.labels.values
    ]
