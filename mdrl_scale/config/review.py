"""Settings of the `review` and `accept` groups."""

from dataclasses import dataclass

from mdrl_scale.config.schema import setting

USUAL_PRECISION = 0.95


@dataclass(frozen=True)
class ReviewSettings:
    rows: int = setting(100, "Rows suggested for labelling next.", least=0)
    suspects: int = setting(100, "Most given labels listed as possibly wrong.", least=0)
    audit: int = setting(100, "Rows drawn at random, whose answers judge the model.", least=0)
    remember: bool = setting(True, "Use the answers that the output folder holds, and add to them.")
    new_rows: bool = setting(False, "`predict`: also write a review of doubtful and unknown rows.")
    label_studio: bool = setting(False, "Also write the questions as tasks for Label Studio.")


@dataclass(frozen=True)
class AcceptSettings:
    precision: float | None = setting(
        None,
        f"Share of the accepted rows that must be right. Null is {USUAL_PRECISION}, or for "
        "`predict` the model's own.",
        above=0,
        below=1,
    )
    guarantee: bool = setting(
        True, "Keep audit answers out of training, so that they can prove that precision."
    )
    tolerance: float | None = setting(
        None,
        "Regression: the largest error that counts as right. Null is half the labels' spread.",
        above=0,
    )
