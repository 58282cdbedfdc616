"""A user's own encoder. The model in format_1/own_encoder names this class, so it stays here."""

from torch import nn


class Encoder(nn.Sequential):
    def __init__(self, inputs, width=16):
        super().__init__(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, width))
