"""What `metrics.json` says of the weak sources."""

import numpy as np

from mdrl_scale.pipeline import Labelling
from mdrl_scale.store import Bundle


def weak_facts(result: Labelling) -> Bundle:
    """Return `weak_sources` and `llm`, each only if the run had it."""
    votes, evidence = result.data.votes, result.weak
    facts: Bundle = {} if result.llm is None else {"llm": result.llm}
    if votes is None or evidence is None:
        return facts
    names = result.labels.target.encoding.stratum_names
    cast = votes.cast.sum(axis=0, dtype=np.int64)
    named = votes.named.sum(axis=0, dtype=np.int64).reshape(len(votes.sources), -1)
    facts["weak_sources"] = [
        {
            "name": name,
            "coverage": int(cast[source]) / len(votes),
            "estimated_precision": float(evidence.precision[source]) if cast[source] else None,
            "votes": int(cast[source]),
            "ignored": not evidence.counted[source],
            "classes": int(np.count_nonzero(named[source])),
            "commonest": names[named[source].argmax()] if named[source].any() else None,
        }
        for source, name in enumerate(votes.sources)
    ]
    return facts
