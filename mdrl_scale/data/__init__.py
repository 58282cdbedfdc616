"""The rows: file formats, and how each kind of input becomes features."""

from mdrl_scale.data.content.modality import Modality, register
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.image.modality import Images
from mdrl_scale.data.stored import load_featuriser
from mdrl_scale.data.text.modality import Texts

__all__ = ["Dataset", "Featuriser", "Modality", "load_featuriser", "register"]

register(Texts())
register(Images())
