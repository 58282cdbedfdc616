"""Take the fingerprints of the rows that a review asks about."""

import numpy as np

from mdrl_scale.labels.reviews.fingerprints import Fingerprint
from mdrl_scale.labels.reviews.matching import Lookalikes
from mdrl_scale.labels.reviews.row_content import Part, RowContent

_KEY_CHARACTERS = 12
# So many columns get a hash of their own, and may later be rewritten or dropped one by one.
_MOST_FEATURES, _MOST_OTHERS = 16, 4


def take_fingerprints(
    content: RowContent, key: str, rows: np.ndarray, count_alike: bool = True
) -> list[Fingerprint]:
    """A collective: return the fingerprint of each row. `key` is that of the data's features.

    `count_alike` costs a pass over all rows, and is needed to find a row that has no id.
    """
    features, others = _parts(content)
    hashes = dict(zip(features + others, content.hashes(features + others, rows)[0].T, strict=True))
    # A search is quickest if it starts with the column that tells most rows apart.
    features.sort(key=lambda part: (len(part.columns), -len(np.unique(hashes[part]))))
    parts, prints = features + others, []
    tags, wanted = [part.tag for part in parts], np.column_stack([hashes[part] for part in parts])
    nothing = Lookalikes(rows[:0], np.empty((0, len(others)), bool))
    found = content.search(parts, wanted, len(features)) if count_alike else [nothing] * len(rows)
    for row, line, alike in zip(rows.tolist(), wanted.tolist(), found, strict=True):
        copies, pairs = alike.rows[alike.agree.all(axis=1)], list(zip(tags, line, strict=True))
        counts = len(alike.rows), len(copies), int(np.searchsorted(copies, row))
        own = dict(pairs[: len(features)]), dict(pairs[len(features) :])
        prints.append(Fingerprint(row, content.count, key[:_KEY_CHARACTERS], *counts, *own))
    return prints


def _parts(content: RowContent) -> tuple[list[Part], list[Part]]:
    """Return the parts that identify a row, and those that only tell alike rows apart."""
    learnt, labels = content.features, content.labels
    spread = np.linspace(0, len(learnt) - 1, min(len(learnt), _MOST_FEATURES)).astype(int)
    chosen, used = [learnt[place] for place in spread], {*learnt, *labels}
    unused = [name for name in content.names if name not in used][:_MOST_OTHERS]
    features, others = ([Part((name,)) for name in names] for names in (chosen, unused))
    if len(learnt) > len(chosen):
        features.append(content.rest([*chosen, *unused]))
    return features, others + [Part(tuple(labels))] * bool(labels)
