"""`pixmill.DetectionLoader`: batches of images and boxes."""

import math
import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import Size, check_whole
from pixmill.store.dataset import Dataset
from pixmill.system import machine
from pixmill.targets.boxes import BOXES, box_overlay
from pixmill.targets.protocol import Overlay
from pixmill.train import painting
from pixmill.train.batch_request import BatchRequest
from pixmill.train.buffers import BufferPool
from pixmill.train.effects import uniforms
from pixmill.train.epochs import EpochLoader
from pixmill.train.framing import check_size
from pixmill.train.letterbox import CANVAS_LEVEL, Letterboxed
from pixmill.train.mosaic import Mosaic
from pixmill.train.sampling import Balance
from pixmill.train.tiling import Tiles, lay_out, move_boxes

_MOST_THREADS = 16
"""Each thread keeps a batch in memory, and this many outrun any model."""

DetectionBatch = tuple[Pixels, Floats, list[str], Ints]


class DetectionLoader(EpochLoader[DetectionBatch]):
    """Yields (images, targets, keys, shapes). A batch is the caller's to keep.

    The images are uint8 (B, C, H, W). The targets are float32 (n, 6): index in the batch, class, cx, cy, w, h. The
    shapes are the int64 (B, 2) height and width of each original. `epochs`, the length of the training, lets `augment`
    switch mosaic off toward the end. `size` letterboxes each image as it is served; a packed set has 640 by default.
    The other keywords are those of `Loader`; `threads` defaults to all cores.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 16,
        *,
        augment: Mosaic | None = None,
        epochs: int | None = None,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        balance: Balance = False,
        placeholders: bool = False,
        rank: int = 0,
        world_size: int = 1,
        memory: int | str | None = None,
        threads: int | None = None,
        size: int | str | Size | None = None,
    ) -> None:
        super().__init__(
            dataset,
            batch_size,
            shuffle=shuffle,
            drop_last=drop_last,
            seed=seed,
            balance=balance,
            placeholders=placeholders,
            rank=rank,
            world_size=world_size,
            memory=memory,
            threads=min(_MOST_THREADS, machine.usable_cores()) if threads is None else threads,
        )
        self._composer = Composer(self._stored, augment, epochs, size)
        sample_bytes = math.prod(self._composer.shape)
        self._pace(sample_bytes)
        batch_bytes = min(self.batch_size, len(self._order)) * sample_bytes
        self._buffers = BufferPool(batch_bytes, spares=self._batches_in_flight)

    def _plan(self, draws: Hashes) -> Hashes:
        return draws

    def _assemble(self, request: BatchRequest) -> DetectionBatch:
        images = self._buffers.take((len(request.rows), *self._composer.shape), np.uint8)
        return self._composer.compose(request.rows, request.plan[request.part], request.window, request.epoch, images)

    def _samples(self, batch: DetectionBatch) -> Iterator[tuple[Pixels, Overlay]]:
        images, targets, *_ = batch
        return ((image, box_overlay(targets[targets[:, 0] == index, 1:])) for index, image in enumerate(images))

    def _described(self) -> Iterable[object]:
        return f"uint8 {self._composer.shape}", self._composer.augment


class Composer:
    """Makes the samples of a detection set, each from its row and its draw."""

    def __init__(
        self, stored: Dataset, augment: Mosaic | None, epochs: int | None, size: int | str | Size | None = None
    ) -> None:
        stored.stored_boxes()
        if not isinstance(augment, Mosaic | None):
            raise UsageError(f"for a detection set, augment takes a pixmill.Mosaic; got {augment!r}")
        if augment and not painting.kernel():
            painting.opencv()
        self._stored, self._augment = stored, augment
        self._epochs = None if epochs is None else check_whole("epochs", epochs, 1)
        if augment and augment.mosaic and self._epochs and self._epochs <= augment.off_for_last:
            told = f"with epochs={epochs} and Mosaic(off_for_last={augment.off_for_last}), no epoch has mosaics"
            warnings.warn(f"{told}; lower off_for_last", stacklevel=3)
        self._letterboxed: Letterboxed | None = None
        if size is not None or stored.is_packed:
            self._letterboxed = Letterboxed(stored, check_size(BOXES.size if size is None else size))

    @property
    def augment(self) -> Mosaic | None:
        return self._augment

    @property
    def shape(self) -> tuple[int, int, int]:
        width, height = (self._letterboxed or self._stored.manifest).size
        return self._stored.manifest.recipe.channels, height, width

    @property
    def _sources(self) -> Letterboxed | Pixels:
        return self._letterboxed or self._stored.images

    def compose(self, rows: Ints, draws: Hashes, pool: Ints, epoch: int, images: Pixels) -> DetectionBatch:
        """Fills `images`. A mosaic's other images come from the rows in `pool`."""
        stored, size = self._stored, (images.shape[3], images.shape[2])
        boxes = self._letterboxed.boxes if self._letterboxed else stored.stored_boxes()
        if self._augment is None:
            for image, row in zip(images, rows.tolist(), strict=True):
                image[...] = self._sources[row]
            own = boxes.boxes.take(rows)
            targets = np.column_stack([own.owners, own.values]).astype(np.float32)
        else:
            tiles = lay_out(self._augment.in_epoch(epoch, self._epochs), draws, rows, pool, boxes, size)
            self._paint(self._augment, tiles, draws, images)
            targets = move_boxes(tiles, boxes, size)
        details = stored.details[rows]
        shapes = np.column_stack([details["height"], details["width"]]).astype(np.int64)
        return images, targets, list(stored.keys[rows]), shapes

    def _paint(self, augment: Mosaic, tiles: Tiles, draws: Hashes, images: Pixels) -> None:
        sources, inverses = self._sources, _inverted(tiles.matrices)
        rows, rects, layers = tiles.rows.tolist(), tiles.rects.tolist(), tiles.layers.tolist()
        edges = np.searchsorted(tiles.samples, np.arange(len(images) + 1)).tolist()
        reach = np.array([augment.hue, augment.saturation, augment.value])
        gains = ((2 * uniforms(draws, "hsv", 3).T - 1) * reach + [0, 1, 1]).tolist()
        for sample, image in enumerate(images):
            own = range(edges[sample], edges[sample + 1])
            canvases = [image, np.empty_like(image)] if layers[own[-1]] else [image]
            for canvas in canvases:
                canvas.fill(CANVAS_LEVEL)
            for tile in own:
                painting.paint_tile(sources[rows[tile]], rects[tile], inverses[tile], canvases[layers[tile]])
            if len(canvases) > 1:
                # The median of 63 uniform numbers follows Beta(32, 32).
                painting.blend(image, canvases[1], float(np.median(uniforms(draws[sample : sample + 1], "blend", 63))))
            if reach.any():
                painting.recolour(image, *gains[sample])


def _inverted(matrices: Floats) -> Floats:
    """(T, 2, 3). Written out, so that zeros stay exact and no BLAS thread wakes."""
    (a, b, x), (c, d, y) = matrices[:, :2].transpose(1, 2, 0)
    inverses = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)
    return np.asarray(inverses.transpose(2, 0, 1))
