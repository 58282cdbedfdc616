"""A student that reads raw text, so that only the rows it is unsure of pass the backbone."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.backend.arrays import distinct, to_device, to_host
from mdrl_scale.config import Config
from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data.content.rows import Lexical
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.embed.feature_set import COMPONENTS, Scalings
from mdrl_scale.lexical.tokens import TokenTable
from mdrl_scale.model.student import Student, least_confidence
from mdrl_scale.predictions import GIVEN, PREDICTED, Assessment
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores, Target
from mdrl_scale.trust.novelty import USUAL_SHARE, Novelty, place

# More than the other student may cost, since the backbone is far slower than the blend. The
# teacher judges it, and so overstates it where the teacher itself is often wrong.
_MOST_REGRET = 0.015
_REFERENCE_ROWS, _REFERENCE_SHARE = 15_000, 0.8
_DOUBTED = 2.0  # stands for the novelty of a row that has any reason for doubt


@dataclass(frozen=True)
class TextStudent:
    """Labels the rows that it is sure of, and that are like rows of which nothing was doubted."""

    student: Student
    novelty: Novelty  # its scores are those that the backbone's vectors gave to the reference rows
    most_novelty: float
    least_known: float  # share of a text's terms that the vocabularies must have

    @classmethod
    def fit(
        cls,
        rows: Lexical,
        scalings: Scalings,
        table: TokenTable | None,
        teacher: Assessment,
        doubted: np.ndarray,
        target: Target,
        config: Config,
        job: Job,
    ) -> "TextStudent":
        """A collective: imitate the `teacher`, and learn where it has reason for doubt."""
        whole, taught = SpaceChoice("raw", scalings.likely(None)), ~teacher.unreadable
        scaling, count = scalings.of(whole), rows.tokens.shape[1]
        factor = np.pad(scaling.factor, (0, count), constant_values=1)  # tokens are not scaled
        scaling = replace(scaling, factor=factor, centre=np.pad(scaling.centre, (0, count)))
        student = Student.fit(
            scaling,
            scaling.transform(rows.take(taught).inputs),
            teacher.take(taught).scores,
            target,
            config.trainer,
            job,
            _MOST_REGRET,
            given=teacher.sources[taught] == GIVEN,
            tokens=None if table is None else (count, table.reduced()),
        )

        reduced = scalings.of(replace(whole, components=COMPONENTS))
        count = min(_REFERENCE_ROWS, int(_REFERENCE_SHARE * len(teacher)))
        reference = draw_rows(len(teacher), count, job.seed)
        points, point_of = distinct(place(reduced, rows.features[reference]))
        own = np.zeros(len(points), np.float32)
        np.maximum.at(own, point_of, np.where(doubted, _DOUBTED, teacher.novelty)[reference])
        novelty = replace(Novelty.of(reduced, points, job.alone()), scores=own)
        least_known = float(np.quantile(rows.known[taught], 1 - USUAL_SHARE))
        unlimited = cls(
            student, novelty, float(teacher.novelty[~doubted].max(initial=0)), least_known
        )

        # Of the other rows, no more doubted ones may slip by than are flagged by chance.
        others = np.delete(np.arange(len(teacher)), reference)
        found, sure = unlimited.assess(rows.take(others), target, job.alone())
        slips = (sure & doubted[others]).astype(float)
        most = -least_confidence(-found.novelty, slips, np.ones(len(others)), 1 - USUAL_SHARE)
        most = unlimited.most_novelty if slips.mean() <= 1 - USUAL_SHARE else most
        share = float(1 - np.mean(sure & (found.novelty <= most)))
        student = replace(student, facts=student.facts | {"backbone_share": share})
        return replace(unlimited, student=student, most_novelty=most)

    def assess(self, rows: Lexical, target: Target, job: Job) -> tuple[Assessment, np.ndarray]:
        """Return the assessment of all the rows, and a mask of those for which it may stand."""
        block = to_device(rows.inputs, job.device)
        scores, sure = map(to_host, self.student.predict(block, target.link, job))
        sure = sure & (rows.known >= self.least_known) & rows.whole
        novelty = np.full(len(sure), _DOUBTED, np.float32)
        if sure.any():
            novelty[sure] = to_host(self.novelty.measure(rows.features[sure], job)[0])
        sources, no = np.full(len(sure), PREDICTED, np.int8), np.zeros(len(sure), bool)
        found = Assessment(Scores.dense(scores), sources, novelty, ~no, no, no, no)
        return found, sure & (novelty <= self.most_novelty)

    def state(self) -> Bundle:
        return {**vars(self), "student": self.student.state(), "novelty": self.novelty.state()}

    @classmethod
    def from_state(cls, state: Bundle) -> "TextStudent":
        student, novelty = (
            Student.from_state(state["student"]),
            Novelty.from_state(state["novelty"]),
        )
        return replace(cls(**state), student=student, novelty=novelty)
