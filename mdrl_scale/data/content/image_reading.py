"""How the images of a column are prepared for their backbone."""

from mdrl_scale.data.content.column import Content
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


def image_reading(content: Content, job: Job) -> Bundle:
    """Return the `reading` of the column's `BackboneSpec`. A collective."""
    return {}
