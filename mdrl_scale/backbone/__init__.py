"""Pretrained models that turn a text or an image into a vector."""

from mdrl_scale.backbone.spec import BackboneSpec

__all__ = ["BackboneSpec"]
