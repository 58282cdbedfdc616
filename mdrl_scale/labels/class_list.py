"""The classes that the user listed, with what they say of each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClassList:
    """Each listed class's name and description, in the order of the target's classes."""

    names: list[str]
    descriptions: list[str]  # empty where there is none
