"""Transforms that a spawned worker can import."""

import random

import numpy as np
import torch

SHARED = np.random.default_rng(0)


class Lottery:
    """Replaces an image by a draw from each kind of generator."""

    def __init__(self):
        self.own = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
        self.generator = torch.Generator().manual_seed(0)

    def __reduce__(self):
        return Lottery, ()  # PyTorch cannot send its own Generator to a spawned worker.

    def __call__(self, image):
        draws = [generator.random() for generator in (*self.own, np.random, random)]
        draws += [torch.rand((), generator=chosen, dtype=torch.float64).item() for chosen in (self.generator, None)]
        return image, torch.tensor(draws, dtype=torch.float64)


def shared_lottery(label):
    return label, SHARED.random()
