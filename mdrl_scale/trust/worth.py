"""Say whether more labels are worth the effort."""

_WORTHWHILE = 0.01  # accuracy for 100 labels
_LITTLE_LEFT = 0.01


def is_worth_more(accuracy: float | None, gain: float | None) -> bool | None:
    """Say whether more labels are worth it, where each of the last ones brought this `gain`."""
    if (accuracy or 0) >= 1 - _LITTLE_LEFT:
        return False
    return None if gain is None else 100 * gain >= _WORTHWHILE
