"""Learn a space in which rows of one class lie close together."""

from mdrl_scale.embed.embedding import Embedding, embed_rows
from mdrl_scale.embed.methods import fit_embedding, load_embedding

__all__ = ["Embedding", "embed_rows", "fit_embedding", "load_embedding"]
