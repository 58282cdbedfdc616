"""Stored state holds no code, but it may name the class of a user's own encoder."""

from typing import Any

from mdrl_scale.errors import InputError


def named_classes(state: Any) -> set[str]:
    """Return every `_target_` in a bundle or in settings, which using it could import."""
    if isinstance(state, dict):
        found = {str(state["_target_"])} if "_target_" in state else set()
        return found | named_classes(list(state.values()))
    if isinstance(state, list):
        return set().union(*(named_classes(one) for one in state if isinstance(one, dict | list)))
    return set()


def refuse_other_classes(state: Any, allowed: set[str], origin: object, way_out: str) -> None:
    if others := sorted(named_classes(state) - allowed):
        raise InputError(
            f"{origin} names the encoder {others[0]!r}, and importing it would run its module's "
            f"code. {way_out}"
        )
