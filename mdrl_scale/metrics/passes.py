"""Compare this pass of labelling with the earlier ones, and say if another is worth it."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mdrl_scale.data.rows import draw_rows
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job, log
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.trust.worth import is_worth_more

PASSES = "passes.json"
_COMPARED_ROWS = 2000
_FEWEST_NEW = 10  # labels, from which two passes show what labels bring
_PRIVATE = "key", "classes", "codes"  # entries of a pass that stay out of metrics.json


def with_this_pass(folders: Iterable[Path], result: Labelling, metrics: Bundle, job: Job) -> Bundle:
    """A collective: return the new `passes.json`, from the longest history in `folders`."""
    data, labels = result.data, result.labels
    rows = draw_rows(len(labels), _COMPARED_ROWS, 0)
    predictions = result.predictions.scores.gather(rows, len(labels), job.ranks)
    compares = "compare_passes" in labels.target.steps
    # The likeliest class, so that another objective is not taken for the work of the labels
    codes = predictions.best()[0] if compares else np.empty(0, int)
    classes = list(map(str, labels.target.classes))
    estimate = f"estimated_{labels.target.measures.name}"
    now = {
        "labels": int(labels.counts.sum()),
        "labels_learnt": int(labels.counts.sum()) - metrics["audit"]["kept_out_of_training"],
        **{name: metrics.get(name) for name in (estimate, f"{estimate}_interval", "estimate_from")},
        "accepted": metrics["accept"]["share"],
        "unknown": metrics["unknown"]["share"],
        "key": content_key(labels.values, classes),
        "classes": classes,
        "codes": codes.tolist(),
    }
    histories = [_earlier(folder / PASSES, data.key, now) for folder in folders if job.ranks.first]
    passes = job.ranks.agreed(max(histories, key=len, default=[]))
    most = now["labels_learnt"] - _FEWEST_NEW
    # Where a class was renamed, merged or split, the change is not the work of the labels.
    fewer = [one for one in passes if one["labels_learnt"] <= most and _named(one) <= {*classes}]
    still_open = np.flatnonzero(~labels.take(rows).labelled)
    if fewer and len(still_open) and compares:
        numbers, chances = {name: code for code, name in enumerate(classes)}, predictions[:]
        before = np.array([numbers[fewer[-1]["classes"][code]] for code in fewer[-1]["codes"]])
        gains = chances[still_open, codes[still_open]] - chances[still_open, before[still_open]]
        now |= {
            "new_labels": now["labels_learnt"] - fewer[-1]["labels_learnt"],
            "changed": float(np.mean(codes[still_open] != before[still_open])),
            # Halved, since the new probabilities side with the new labels.
            "gain": float(gains.mean()) / 2,
        }
    return {"data_key": data.key, "passes": [*passes, now]}


def pass_facts(history: Bundle) -> Bundle:
    """Return what `metrics.json` says of the passes, and whether more labels are worth it."""
    passes = [{k: v for k, v in one.items() if k not in _PRIVATE} for one in history["passes"]]
    now = passes[-1]
    gain = now["gain"] / now["new_labels"] if "gain" in now else None
    worth = bool(now["unknown"]) or is_worth_more(now.get("estimated_accuracy"), gain)
    return {"passes": passes, "more_labels_worth_it": worth}


def _named(one: Bundle) -> set[str]:
    """Return the classes that a pass predicted."""
    return {one["classes"][code] for code in one["codes"]}


def _earlier(path: Path, data_key: str, now: Bundle) -> list[Bundle]:
    """Read the passes that came before `now`. One with the same labels is replaced by it."""
    try:
        stored = json.loads(path.read_bytes())
        passes = stored["passes"] if stored["data_key"] == data_key else []
        return [
            one
            for one in passes
            if one.keys() >= now.keys()
            and len(one["codes"]) == len(now["codes"])
            and set(one["codes"]) <= set(range(len(one["classes"])))
            and one["key"] != now["key"]
            and one["labels"] <= now["labels"]
        ]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        log.warning("%s cannot be read (%s), so earlier passes are not compared.", path, error)
        return []
