"""Observations that are pictures: how to recognise them, and the layers that look at them.

Pictures travel flat, like every other observation, and get their shape back only here.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

MIN_SIDE = 8  # a smaller array is a table of numbers, and is flattened
MAX_COLOURS = 4  # a last axis no longer than this holds colours


class Image(NamedTuple):
    """The layout of a picture, or of a stack of them: [frames, height, width, colours]."""

    frames: int
    height: int
    width: int
    colours: int


def image_of(space: Space) -> Image | None:
    """The layout of a Box of pictures, with its channels first or last. Otherwise None."""
    if not isinstance(space, spaces.Box) or len(space.shape) < (2 if in_bytes(space) else 3):
        return None
    coloured = len(space.shape) > 2 and space.shape[-1] <= MAX_COLOURS
    *frames, height, width, colours = space.shape if coloured else (*space.shape, 1)
    image = Image(math.prod(frames), height, width, colours)
    return image if min(height, width) >= MIN_SIDE else None


def in_bytes(space: Space) -> bool:
    return space.dtype == np.uint8


class ConvNet(nn.Module):
    """Convolutions that shrink a picture until neither side is above 6.

    Attributes:
        inputs: How many numbers one picture has.
        features: How many numbers it makes of one picture.
    """

    def __init__(self, image: Image) -> None:
        super().__init__()
        self.image, self.inputs = image, math.prod(image)
        channels, sides = image.frames * image.colours, (image.height, image.width)
        layers: list[nn.Module] = []
        while max(sides) > 6:
            stride = 4 if min(sides) >= 64 else 2  # the first layer is most of the work
            width = 32 if layers else 16
            layers += [nn.Conv2d(channels, width, stride + 1, stride, stride // 2), nn.ReLU()]
            channels, sides = width, (math.ceil(sides[0] / stride), math.ceil(sides[1] / stride))
        self.layers = nn.Sequential(*layers)
        self.features = channels * math.prod(sides)

    def forward(self, inputs: Tensor) -> Tensor:
        """[..., pixels + extra] -> [..., features + extra]. A critic's action is such an extra."""
        size = self.inputs
        pictures = inputs[..., :size].reshape(-1, *self.image).movedim(-1, 2).flatten(1, 2)
        features = self.layers(pictures.contiguous()).reshape(*inputs.shape[:-1], self.features)
        return torch.cat([features, inputs[..., size:]], dim=-1)
