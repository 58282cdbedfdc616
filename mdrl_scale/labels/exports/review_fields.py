"""Name the fields by which a review's questions go to Label Studio, and come back as answers."""

QUESTION = "review_label"  # the name of the control that takes the answer
# By the column of a file of answers, the key in a task's `data`. The tool has an `id` of its own.
FIELDS = {name: f"review_{name}" for name in ("id", "reason", "draw", "fingerprint", "undrawn")}
