"""Choose the next questions of a review while it is being answered."""
