"""The classes that the user listed, with what they say of each."""

from dataclasses import dataclass

MOST_HINTED_CLASSES = 2000  # the label model holds several numbers for each, and each sampled row


@dataclass(frozen=True)
class ClassList:
    """Each listed class's name and description, in the order of the target's classes."""

    names: list[str]
    descriptions: list[str]  # empty where there is none

    @property
    def can_teach(self) -> bool:
        """Whether there are words that rows could be compared with, for few enough classes."""
        has_words = any(map(str.isalpha, "".join(self.names + self.descriptions)))
        return has_words and len(self.names) <= MOST_HINTED_CLASSES
