"""Crops and resizes a batch a few samples at a time, so that each is still in the CPU cache when it is normalised."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Hashes, Ints, Pixels
from pixmill.base.columns import chunks
from pixmill.base.errors import UsageError
from pixmill.base.hashing import draw
from pixmill.train.batch_request import Spread
from pixmill.train.buffers import GrowingPool
from pixmill.train.output import Output
from pixmill.train.plans import Plan, are_alike
from pixmill.train.samples.protocol import Fetched, Samples
from pixmill.train.steps import FILTERS
from pixmill.train.view_specs import Framing

Images = NDArray[Any] | list[NDArray[Any]]
"""One view's samples: a batch, or a list where their sizes differ."""

_CHUNK_BYTES = 2500 << 10
_CHUNK_SAMPLES = 8, 128
"""The fewest and the most samples in a chunk. Smaller chunks cost more in Python than they save in cache misses."""
_SPARE_BATCHES = 5


class Form(NamedTuple):
    """What a cropper must know about images that do not come from a `Samples`."""

    channels: int
    size: tuple[int, ...] | None
    dtype: str


class _Job(NamedTuple):
    """One view of one batch."""

    plan: Plan
    output: Output
    images: Images
    pool: GrowingPool
    """The memory for the decoder's crops."""
    stored: tuple[Pixels, Ints] | None
    """The array that holds the images and their rows in it, if the steps begin there."""
    is_regular: bool
    """Whether the samples differ only in their crop boxes, and all end at one size."""

    def write(self, images: Pixels, rows: Ints, part: slice) -> None:
        """Finish some samples from `images[rows]`."""
        if isinstance(self.images, np.ndarray):
            self.output.write(images, rows, self.images[part], self.plan.steps[part])
            return
        for number, (out, steps) in enumerate(zip(self.images[part], self.plan.steps[part], strict=True)):
            self.output.write(images, rows[number : number + 1], out[None], steps[None])


class Cropper:
    """Makes the views of fetched images. Any number of threads may use it at once.

    If `memory` is given, batches are allocated from it, so that they reuse the memory of an earlier cropper.
    """

    def __init__(
        self, samples: Samples | Form, framings: Sequence[Framing], threads: int, memory: GrowingPool | None = None
    ):
        self.framings, self._threads = framings, max(threads, 1)
        self._channels, self._has_pixels = samples.channels, samples.size is not None
        self._dtype = np.dtype(samples.dtype)
        self._crops = [GrowingPool(threads + 1) for _ in framings]
        self._batches = [memory or GrowingPool(_SPARE_BATCHES) for _ in framings]
        self._unmixed = GrowingPool(_SPARE_BATCHES)

    def draw(self, fetched: Fetched, draws: Hashes) -> list[Plan]:
        """Return a plan for each view."""
        sizes, views = fetched.sizes, enumerate(self.framings)
        return [framing.draw(view_draws(draws, number), sizes, self._has_pixels) for number, framing in views]

    def report(self, fetched: Fetched, draws: Hashes, plans: list[Plan]) -> list[Ints]:
        pairs = enumerate(zip(self.framings, plans, strict=True))
        return [framing.report(view_draws(draws, number), fetched.sizes, plan) for number, (framing, plan) in pairs]

    def assemble(self, fetched: Fetched, plans: list[Plan], spread: Spread) -> list[Images]:
        """Return the samples of each view. MixUp and CutMix need a single view."""
        count, output, mixes = len(plans[0].steps), self.framings[0].output, plans[0].mixes
        jobs = [self._job(fetched, plan, number) for number, plan in enumerate(plans)]
        sample_bytes = self._channels * self._dtype.itemsize * sum(int(plan.sizes[0].prod()) for plan in plans)
        fitting = min(max(_CHUNK_BYTES // sample_bytes, _CHUNK_SAMPLES[0]), _CHUNK_SAMPLES[1])
        parts, results = chunks(count, min(math.ceil(count / self._threads), fitting)), [job.images for job in jobs]
        if mixes is None or output.deep:
            spread(partial(self._fill, fetched, jobs), parts)
            if mixes is not None:
                output.mix_deep(as_batch(results[0]), mixes)
            return results
        # A sample's partner may lie in another chunk, so the mix waits for them all.
        unmixed = self._unmixed.array((count, output.channels, *plans[0].ends[0, ::-1].tolist()), np.uint8)
        spread(partial(self._fill, fetched, [jobs[0]._replace(output=Output(output.channels), images=unmixed)]), parts)
        output.write(unmixed, np.arange(count), as_batch(results[0]), mixes=mixes)
        return results

    def _job(self, fetched: Fetched, plan: Plan, view: int) -> _Job:
        output = self.framings[view].output
        images: Images
        if ends_alike := are_alike(plan.ends):
            images = self._batches[view].array(output.shape(len(plan.ends), *plan.ends[0, ::-1].tolist()), output.dtype)
        else:
            images = [
                np.empty(output.shape(1, height, width)[1:], output.dtype) for width, height in plan.ends.tolist()
            ]
        stored = fetched.array() if self._has_pixels and plan.whole.all() else None
        starts_alike = not plan.whole.any() and are_alike(np.column_stack([plan.sizes, plan.filters, plan.isolated]))
        return _Job(plan, output, images, self._crops[view], stored, ends_alike and starts_alike)

    def _fill(self, fetched: Fetched, jobs: list[_Job], part: slice) -> None:
        """Make some samples of each view: all at once if every view is regular, and otherwise one by one."""
        for job in jobs:
            if job.stored:
                job.write(job.stored[0], job.stored[1][part], part)
        jobs = [job for job in jobs if not job.stored]
        if all(job.is_regular for job in jobs):
            self._decode(fetched, jobs, part)
            return
        for position in range(part.start, part.stop):
            self._decode(fetched, jobs, slice(position, position + 1))

    def _decode(self, fetched: Fetched, jobs: list[_Job], part: slice) -> None:
        """Make samples that each view treats alike. Views that are resized in the same way share one decoding."""
        first, rows = part.start, np.arange(part.stop - part.start)
        shared: dict[tuple[bool, str], list[_Job]] = defaultdict(list)
        image = fetched.image(first)[None] if any(job.plan.whole[first] for job in jobs) else None
        for job in jobs:
            if image is not None and job.plan.whole[first]:
                job.write(image, rows, part)
            else:
                shared[bool(job.plan.isolated[first]), FILTERS[job.plan.filters[first]]].append(job)
        for (isolate, filter), alike in shared.items():
            views = [(job.plan.boxes[part], self._canvas(job, first, len(rows))) for job in alike]
            fetched.crop(first + rows, views, isolate, filter)
            for job, (_, crops) in zip(alike, views, strict=True):
                job.write(crops, rows, part)

    def _canvas(self, job: _Job, position: int, count: int) -> Pixels:
        return job.pool.array((count, self._channels, *job.plan.sizes[position, ::-1].tolist()), self._dtype)


def view_draws(draws: Hashes, number: int) -> Hashes:
    """Return each sample's random seed for one view."""
    return draw(draws, "view", number) if number else draws


def as_batch(images: Images) -> NDArray[Any]:
    """Return the samples as one array. They must have one shape."""
    if isinstance(images, np.ndarray):
        return images
    if other := next((image.shape for image in images if image.shape != images[0].shape), None):
        raise UsageError(
            f"the transform gives one image the shape {images[0].shape} and another {other}, and a batch needs one "
            "shape; add a crop or a resize to a fixed size"
        )
    return np.stack(images)
