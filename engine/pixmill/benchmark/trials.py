"""The code that runs in a benchmark's worker processes: it renders images and times that."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixmill.base.arrays import Pixels
from pixmill.base.faults import Rejected
from pixmill.benchmark.spool import Spool
from pixmill.imaging.renderer import Renderer
from pixmill.imaging.resizer import Resizer, Target
from pixmill.settings.options import RunOptions
from pixmill.settings.recipe import Recipe
from pixmill.system.processes import set_cpu_deadline


@dataclass(frozen=True)
class Contestant:
    """A decoder configuration to time."""

    name: str
    recipe: Recipe
    decoders: tuple[str, ...]
    """The preferred decoder, then the fallbacks for the images that it cannot read."""


class Lap(NamedTuple):
    """The measurements of one pass over some images."""

    seconds: float
    """The time of decoding and resizing together."""
    resize_seconds: float
    taken: Counter[str]
    errors: list[float]
    """Each image's mean squared error, where it was asked for."""


class _TimedResizer(Resizer):
    """Times the resize of each image that the kernel did not decode itself."""

    seconds: float | None = None

    def from_image(self, image: Image.Image, targets: Sequence[Target], filter: str, isolate: bool = False) -> None:
        started = time.perf_counter()
        super().from_image(image, targets, filter, isolate)
        self.seconds = time.perf_counter() - started

    def from_planes(self, planes: Pixels, targets: Sequence[Target], filter: str, isolate: bool = False) -> None:
        started = time.perf_counter()
        super().from_planes(planes, targets, filter, isolate)
        self.seconds = time.perf_counter() - started


@lru_cache(maxsize=1)
def _tools(contestant: Contestant) -> tuple[Renderer, _TimedResizer, Pixels]:
    renderer = Renderer(contestant.recipe, contestant.decoders)
    timed = renderer.resizer = _TimedResizer(contestant.recipe, contestant.decoders)
    return renderer, timed, np.zeros(contestant.recipe.shapes[0], np.uint8)


def screen(exact: Contestant, spool: Spool, number: int) -> str | None:
    """Store an image's exact row, or return the reason that it has none."""
    renderer, _, row = _tools(exact)
    set_cpu_deadline(RunOptions.image_seconds)
    try:
        renderer.render(spool.get(number), [row])
    except Rejected as reject:
        return reject.fault.reason
    finally:
        set_cpu_deadline(0)
    spool.put_reference(number, row)
    return None


def run_lap(contestant: Contestant, spool: Spool, numbers: Sequence[int], compare: bool = False) -> Lap:
    """Render these images, and return the timings. Reading them and comparing their rows are not timed."""
    renderer, timed, row = _tools(contestant)
    resizer = "simd" if contestant.decoders[0] == "simd" else "pillow"
    seconds = resize_seconds = 0.0
    taken: Counter[str] = Counter()
    errors = []
    for number in numbers:
        content = spool.get(number)
        timed.seconds = None
        started = time.perf_counter()
        renderer.render(content, [row])
        seconds += time.perf_counter() - started
        if timed.seconds is None:
            taken["native" if isinstance(content, bytes) else "copied"] += 1
        else:
            taken[resizer] += 1
            resize_seconds += timed.seconds
        if compare:
            gaps = np.subtract(row.reshape(-1), spool.reference(number), dtype=np.float32)
            errors.append(float(np.square(gaps, out=gaps).mean()))
    return Lap(seconds, resize_seconds, taken, errors)
