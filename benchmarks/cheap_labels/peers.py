"""The nearest name, the majority vote and Snorkel. Each returns a class for every row."""

import io
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks.cheap_labels.sets import Rows
from mdrl_scale.store import content_key

_LEAST_SOURCES = 3  # of Snorkel's label model


def nearest_name(rows: Rows, backbone: str, cache: Path) -> np.ndarray:
    """By plain cosine, with each class's description or else its name."""
    phrases = [told or name.replace("_", " ") for name, told in rows.classes.items()]
    names = _vectors(phrases, rows.kind, backbone, cache)
    similarity = _vectors(list(rows.cells), rows.kind, backbone, cache) @ names.T
    return np.array(list(rows.classes))[similarity.argmax(axis=1)]


def majority_vote(rows: Rows, seed: int) -> np.ndarray:
    """Ties are broken at random. A row with no vote gets the class that wins most often."""
    counts = (_codes(rows)[:, :, None] == np.arange(len(rows.classes))).sum(axis=1)
    winners = (counts + np.random.default_rng(seed).random(counts.shape) / 2).argmax(axis=1)
    voted = counts.any(axis=1)
    winners[~voted] = np.bincount(winners[voted]).argmax()
    return np.array(list(rows.classes))[winners]


def snorkel_with_probe(rows: Rows, seed: int, backbone: str, cache: Path) -> np.ndarray:
    """As in Snorkel's tutorial, logistic regression learns the label model's classes.

    It sees the rows that have a vote, and its strength is cross-validated on those classes.
    """
    from snorkel.labeling.model import LabelModel

    votes = _codes(rows)
    silent = max(0, _LEAST_SOURCES - votes.shape[1])  # sources that always abstain make up for it
    votes = np.pad(votes, [(0, 0), (0, silent)], constant_values=-1)
    model = LabelModel(cardinality=len(rows.classes), verbose=False)
    model.fit(votes, seed=seed, progress_bar=False)
    voted, X = (votes >= 0).any(axis=1), _vectors(list(rows.cells), rows.kind, backbone, cache)
    y = model.predict(votes[voted], tie_break_policy="random")
    probe = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.1, 1, 10, 100]}, cv=3)
    return np.array(list(rows.classes))[probe.fit(X[voted], y).predict(X)]


def _codes(rows: Rows) -> np.ndarray:
    """Return each source's vote on each row as a number, which is -1 where it abstains."""
    code = {name: number for number, name in enumerate(rows.classes)}
    return rows.weak.astype(object).map(lambda vote: code.get(vote, -1)).to_numpy(int)


def _vectors(cells: list, kind: str, backbone: str, cache: Path) -> np.ndarray:
    """Return unit vectors from the model's own library, in float32."""
    path = cache / f"peer-{content_key(backbone, cells)}.npy"
    if not path.exists():
        if kind == "text":
            from sentence_transformers import SentenceTransformer

            vectors = SentenceTransformer(backbone).encode(cells)
        else:
            vectors = _by_towers(cells, backbone)
        np.save(path, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return np.load(path)


def _by_towers(cells: list, backbone: str) -> np.ndarray:
    import torch
    from PIL import Image
    from transformers import AutoModel, AutoProcessor

    model, process = AutoModel.from_pretrained(backbone), AutoProcessor.from_pretrained(backbone)
    length, found = model.config.text_config.max_position_embeddings, []
    for start in range(0, len(cells), 8):
        some = cells[start : start + 8]
        if isinstance(some[0], str):
            run, given = model.get_text_features, {"padding": "max_length", "max_length": length}
            given["text"] = some
        else:
            run = model.get_image_features
            given = {"images": [Image.open(io.BytesIO(one)).convert("RGB") for one in some]}
        with torch.no_grad():
            found.append(run(**process(**given, return_tensors="pt")).pooler_output.numpy())
    return np.concatenate(found)
