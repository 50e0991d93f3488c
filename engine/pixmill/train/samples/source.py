"""A raw source as `Samples`: a folder, an archive or anything else that `convert` reads, without converting it."""

import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.display import counted, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.base.faults import Rejected
from pixmill.imaging.build import choose
from pixmill.imaging.evidence import Extremes, collecting
from pixmill.imaging.file_decoder import FileDecoder
from pixmill.imaging.renderer import Renderer
from pixmill.imaging.resizer import Resizer
from pixmill.imaging.scales import SIXTEEN_BITS, natural_scale
from pixmill.settings.options import Inputs
from pixmill.settings.recipe import SPLITS, Recipe
from pixmill.sources.listing import Listing
from pixmill.sources.scan import scan
from pixmill.train.batch_request import Spread
from pixmill.train.samples.arrays import FetchedPlanes
from pixmill.train.samples.files import Content, EncodedSamples
from pixmill.train.samples.protocol import Fetched, in_turn

USUAL_SCALES = (("integer", SIXTEEN_BITS), ("float", (0.0, 1.0)))
"""The ranges of deep samples, where no pass over all images finds better ones."""
_PROBES = 32


def list_source(inputs: Inputs, recipe: Recipe) -> Listing:
    """Scan a source, and return its images in the order of their keys. Those that have no split are train.

    A scan's own order can differ between machines, and ranks must agree on what an index means.
    """
    listing, findings = scan(inputs.sources, recipe, labels=inputs.labels, label_map=inputs.label_map)
    for warning in findings.warnings:
        warnings.warn(warning, stacklevel=4)
    listing = listing.take(listing.keys.argsort())
    if len(listing) and not (recipe.bit_depth or recipe.value_range):
        _check_depth(listing, recipe)
    return listing


def _check_depth(listing: Listing, recipe: Recipe) -> None:
    """Raise if a sample of the images is 16-bit files that use 12 bits at most, which would come out nearly black.

    `convert` sees every image, and so can choose the scale. A sample cannot, and train and val must not differ.
    """
    if listing.keys[0].lower().endswith((".jpg", ".jpeg")):
        return
    highest = 0.0
    for rows in (np.arange(1), np.arange(0, len(listing), len(listing) // _PROBES + 1)):
        for content in listing.parcel(listing.in_reading_order(rows)).read():
            with collecting() as reports, suppress(Rejected):
                if isinstance(content, bytes):
                    Resizer(recipe).planes(content)
            highs = [
                each.high for each in reports if isinstance(each, Extremes) and (each.kind, each.low) == ("integer", 0)
            ]
            if not highs or (highest := max(highest, *highs)) >= 1 << 12:
                return
    bits = int(natural_scale(Extremes("integer", 0, highest))[1]).bit_length()
    raise SourceError(
        f"the 16-bit images that were sampled, such as {printable(listing.keys[0])}, hold no value above "
        f"{highest:,.0f}, and would be nearly black; pass pixmill.torch.SourceDataset(..., bit_depth={bits}), or "
        "bit_depth=16 if they are that dark"
    )


def splits_of(listing: Listing) -> list[str]:
    """Return the names of the splits that have images."""
    return [SPLITS[number] for number in np.unique(np.maximum(listing.splits, 0))]


class SourceSamples(EncodedSamples):
    """The images of a listing: upright at their own size, or with `resizes` as `convert` would store them."""

    advice = "repair or remove the file, or pass SourceDataset(..., skip_rejects=True) to leave it out"

    def __init__(self, listing: Listing, recipe: Recipe, name: str, resizes: bool = False) -> None:
        super().__init__(len(listing), listing.labels, listing.classes, recipe.channels)
        self._listing, self._recipe, self._name = listing, recipe, name
        self.size = recipe.sizes[0] if resizes else None
        self._decoders = choose(recipe) if resizes else {}
        if listing.is_streamed().any():  # Each read passes over the archive once.
            self.read_at_once = len(listing)

    @staticmethod
    def of_path(path: str | os.PathLike[str]) -> "SourceSamples":
        """Return all the images of a source, which must not have several splits."""
        recipe, name = Recipe(scales=USUAL_SCALES), printable(os.fspath(path))
        listing = list_source(Inputs.of(path), recipe)
        if len(splits := splits_of(listing)) > 1:
            raise UsageError(
                f"{name}: has the splits {' and '.join(splits)}; pass the folder of one, or "
                f'pixmill.torch.SourceDataset(path, split="{splits[-1]}")'
            )
        return SourceSamples(listing, recipe, name)

    def __repr__(self) -> str:
        return f"<{self._name}: {counted(len(self), 'raw image')}, {counted(len(self.classes), 'class', 'classes')}>"

    @property
    def keys(self) -> TextColumn:
        return self._listing.keys

    @cached_property
    def decoder(self) -> FileDecoder:
        return FileDecoder(self._recipe)

    def path(self, row: int) -> str:
        return f"{self._name}: {self.keys[row]}"

    def read(self, rows: Ints) -> Iterable[Content]:
        distinct = self._listing.in_reading_order(rows)
        contents = dict(zip(distinct.tolist(), self._listing.parcel(distinct).read(), strict=True))
        return [contents[row] for row in rows.tolist()]

    def fetch(self, rows: Ints, spread: Spread = in_turn) -> Fetched:
        if self.size is None:
            return super().fetch(rows, spread)
        planes = np.empty((len(rows), *self._recipe.shapes[0]), np.uint8)

        def render(part: slice) -> None:
            renderer = Renderer(self._recipe, self._decoders)
            for position, content in enumerate(self.read(rows[part]), part.start):
                try:
                    if isinstance(content, Exception):
                        raise content
                    renderer.render(content, [planes[position]])
                except Rejected as error:
                    raise self.blamed(rows[position], error) from None

        spread(render, chunks(len(rows), self.read_at_once))
        return FetchedPlanes(planes)
