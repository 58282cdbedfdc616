"""The batch of a step is a function of the seed and the step's number alone.

Every rank draws the same batch, noise included, and reads only its own run of it. So the number
of ranks does not change the gradient, and a resumed run needs no sampler state.
"""

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.embedding import TrainingData
from mdrl_scale.embed.ranking import triplet_labels
from mdrl_scale.embed.training_config import TrainingConfig

CACHE_BYTES = 1 << 26
_LEAST_A_CLASS = 4
_STEPS_AT_ONCE = 16


class Sampler:
    """Draws one network's batches of rows, and reads their features ahead."""

    def __init__(self, data: TrainingData, config: TrainingConfig, seed: int, ranks: Ranks) -> None:
        self.data, self.config, self.seed, self.ranks = data, config, seed, ranks
        self.classes = RowsByClass(data.y)
        # Each rank needs two rows, for an encoder with batch normalisation.
        self.size = max(config.batch_size, 2 * _LEAST_A_CLASS, 2 * ranks.size + 2)
        self._room = CACHE_BYTES // (4 * data.features.shape[1])
        self._cached_steps = range(0)
        self._cached_rows = np.empty(0, np.int64)
        self._cached = np.empty((0, data.features.shape[1]), np.float32)

    def batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return this rank's noisy inputs, and the labels of the whole batch."""
        rows, random = self.rows(step)
        own = self.ranks.local_rows(rows.shape[1])
        if step not in self._cached_steps:
            self._read_ahead(step)
        values = self._cached[np.searchsorted(self._cached_rows, rows[:, own])]
        inputs = _with_class_noise(values, self.config)
        if self.config.noise:
            noise = random.standard_normal((rows.shape[1], inputs.shape[1]), np.float32)
            inputs += self.config.noise * noise[own]
        return inputs, triplet_labels(rows[0], self.data.y, self.data.gaps)

    def rows(self, step: int) -> tuple[np.ndarray, np.random.Generator]:
        """Return what `draw` gives for a step's batch, and the generator for its noise."""
        random = np.random.default_rng([self.seed, step])
        return self.draw(1, random)[:, 0], random

    def draw(self, batches: int, random: np.random.Generator) -> np.ndarray:
        """Return row numbers of shape (1 or 3, batches, rows).

        The first layer holds the batches. With class noise, two more layers hold other rows of the
        same classes, whose difference is that noise.
        """
        if self.config.mining == "random":
            rows = self._random_triplets(batches, random)
        elif self.data.neighbours is not None:
            rows = self._graph_triplets(self.data.neighbours, batches, random)
        else:
            rows = self._balanced(self.size, batches, random)
        if not self.config.class_noise:
            return rows[None]
        return np.vstack([rows[None], self.classes.draw(np.stack([self.data.y[rows]] * 2), random)])

    def _balanced(self, size: int, batches: int, random: np.random.Generator) -> np.ndarray:
        """Draw equally many rows of each class, or of a random few if there are too many."""
        codes = random.permuted(np.tile(self.classes.present, (batches, 1)), axis=1)
        codes = codes[:, : max(2, size // _LEAST_A_CLASS)]
        return self.classes.draw(codes[:, np.arange(size) % codes.shape[1]], random)

    def _random_triplets(self, batches: int, random: np.random.Generator) -> np.ndarray:
        anchors = random.choice(self.classes.rows, (batches, self.size // 3))
        codes = self.data.y[anchors]
        others = self.classes.draw(codes, random), self.classes.draw_outside(codes, random)
        return np.hstack([anchors, *others])

    def _graph_triplets(
        self, neighbours: np.ndarray, batches: int, random: np.random.Generator
    ) -> np.ndarray:
        """Draw anchors, a graph neighbour of each in its class, and one in another class.

        Where there is no such neighbour, a random row of the anchor's class takes its place.
        """
        anchors = self._balanced(self.size // 3, batches, random).ravel()
        near, codes = neighbours[anchors], self.data.y[anchors]
        near_codes = np.where(near >= 0, self.data.y[near], -1)
        same = near_codes == codes[:, None]
        rows, lots = [anchors], 1 + random.random(near.shape)
        for wanted in (same, ~same & (near_codes >= 0)):
            drawn = near[np.arange(len(near)), (lots * wanted).argmax(axis=1)]
            rows.append(np.where(wanted.any(axis=1), drawn, self.classes.draw(codes, random)))
        return np.hstack([part.reshape(batches, -1) for part in rows])

    def _read_ahead(self, step: int) -> None:
        """Read all training rows if they fit the cache, or else those of the coming steps."""
        if len(self.classes.rows) <= self._room:
            self._cached_steps = range(self.config.steps)
            self._cached_rows = np.sort(self.classes.rows)
        else:
            count = max(1, self._room // self.rows(step)[0].size)
            self._cached_steps = range(step, min(step + count, self.config.steps))
            coming = (self.rows(later)[0] for later in self._cached_steps)
            own = [rows[:, self.ranks.local_rows(rows.shape[1])] for rows in coming]
            self._cached_rows = np.unique(np.concatenate(own, axis=None))
        self._cached = np.asarray(self.data.features[self._cached_rows], np.float32)


class StackSampler:
    """Draws a batch for each network of a stack, in one process, for several steps at once."""

    def __init__(self, samplers: list[Sampler]) -> None:
        self.samplers, self.config, self.seed = samplers, samplers[0].config, samplers[0].seed
        self._made: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return noisy inputs of shape (networks, rows, columns), and their labels."""
        run, place = divmod(step, _STEPS_AT_ONCE)
        if run not in self._made:
            self._made = {run: self._make(run)}
        inputs, labels = self._made[run]
        return inputs[place], labels[place]

    def _make(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        inputs, labels = [], []
        for sampler in self.samplers:
            rows = sampler.draw(_STEPS_AT_ONCE, np.random.default_rng([self.seed, run]))
            values = sampler.data.features[rows.ravel()].reshape(*rows.shape, -1)
            inputs.append(_with_class_noise(values, self.config))
            labels.append(triplet_labels(rows[0], sampler.data.y, sampler.data.gaps))
        stacked = np.stack(inputs, axis=1)
        # The networks never meet, so one draw of noise serves them all.
        noise = np.random.default_rng([self.seed, run, 1]).standard_normal(inputs[0].shape, "f")
        stacked += self.config.noise * noise[:, None]
        return stacked, np.stack(labels, axis=1)


def _with_class_noise(values: np.ndarray, config: TrainingConfig) -> np.ndarray:
    if config.class_noise:
        return values[0] + config.class_noise * (values[1] - values[2])
    return values[0]
