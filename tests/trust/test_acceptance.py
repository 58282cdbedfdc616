from dataclasses import replace

import numpy as np
import pytest

from mdrl_scale.trust.acceptance import NEVER, Acceptance, Checked

ROWS = 10_000
CONFIDENCE = 1 - 0.5 * np.linspace(0, 1, ROWS) ** 4
NOTHING = Checked(np.empty(0), np.empty(0, bool), np.empty(0))


def audited(confidence, chance_right, answers, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(len(confidence), size=answers)
    audit = Checked(confidence[rows], random.random(answers) < chance_right[rows], np.ones(answers))
    return Acceptance(0.95, confidence, audit, audit)


@pytest.mark.parametrize(
    "chance_right",
    [
        CONFIDENCE,
        1 - (1 - CONFIDENCE) ** 0.5,  # far too sure
        np.full(ROWS, 0.949),  # the confidence says nothing, and every threshold just misses
        np.where(np.arange(ROWS) < 600, 0.4, 0.97),  # the surest rows are the worst
    ],
)
def test_the_guarantee_holds_however_wrong_the_confidences_are(chance_right):
    missed = []
    for seed in range(600):
        threshold = audited(CONFIDENCE, chance_right, 300, seed).threshold()
        taken = threshold.passes(CONFIDENCE)
        missed.append(taken.any() and chance_right[taken].mean() < 0.95)
        assert threshold.guaranteed
    assert np.mean(missed) < 0.125  # 0.1, and two standard errors


def test_a_larger_audit_accepts_nearly_all_that_could_be():
    best = np.mean(np.cumsum(CONFIDENCE) / np.arange(1, ROWS + 1) >= 0.95)
    few, many = (
        np.mean(
            [
                audited(CONFIDENCE, CONFIDENCE, n, seed).threshold().passes(CONFIDENCE).mean()
                for seed in range(40)
            ]
        )
        for n in (300, 5000)
    )
    assert 0.75 * best < few < many < best and many > 0.95 * best


@pytest.mark.parametrize(("answers", "proven"), [(44, False), (45, True)])
def test_it_takes_45_right_answers_to_prove_95_percent(answers, proven):
    """0.95⁴⁴ is 0.105, and 0.95⁴⁵ is 0.099."""
    sure = np.full(ROWS, 0.999)
    assert audited(sure, np.ones(ROWS), answers, 0).threshold().guaranteed == proven


def test_rows_that_are_never_accepted_prove_nothing():
    confidence = np.where(np.arange(ROWS) < 100, 0.999, NEVER)
    threshold = audited(confidence, np.ones(ROWS), 300, 0).threshold()
    assert threshold.guaranteed and not threshold.passes(confidence).any()


def test_an_estimate_needs_both_the_confidences_and_the_held_out_labels():
    def share(chance_right):
        acceptance = replace(audited(CONFIDENCE, chance_right, 5000, 0), audit=None)
        assert not acceptance.threshold().guaranteed
        return acceptance.threshold().passes(CONFIDENCE).mean()

    assert share(np.ones(ROWS)) == pytest.approx(0.5**0.25, abs=0.002)  # mean of ½t⁴ is t⁴ / 10
    assert share(1 - (1 - CONFIDENCE) ** 0.5) < 0.55
    assert Acceptance(0.95, CONFIDENCE, NOTHING, None).threshold().confidence is None


def test_the_answers_said_to_be_needed_do_settle_it():
    guess = replace(audited(CONFIDENCE, CONFIDENCE, 2000, 0), audit=None)
    needed, share = guess.answers_needed(0.95), guess.threshold().passes(CONFIDENCE).mean()
    found = [audited(CONFIDENCE, CONFIDENCE, needed, seed).threshold() for seed in range(100)]
    settled = [one.guaranteed and one.passes(CONFIDENCE).mean() > 0.6 * share for one in found]
    assert np.mean(settled) > 0.7 and 45 < needed < guess.answers_needed(0.99)
