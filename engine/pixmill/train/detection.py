"""`pixmill.DetectionLoader`: batches of images and boxes."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints, Pixels
from pixmill.base.errors import UsageError
from pixmill.settings.habits import LOADER_HABITS
from pixmill.settings.keywords import with_habits
from pixmill.settings.recipe import Size, check_whole
from pixmill.settings.values import check_size, check_switch
from pixmill.system import machine
from pixmill.targets.boxes import KIND
from pixmill.targets.protocol import Overlay
from pixmill.train import mosaic_pixels
from pixmill.train.batch_request import BatchRequest
from pixmill.train.buffers import BufferPool
from pixmill.train.epochs import EpochLoader
from pixmill.train.geometry import inverted
from pixmill.train.letterbox import CANVAS_LEVEL, Letterboxed, boxes_of
from pixmill.train.mosaic import Mosaic
from pixmill.train.mosaic_geometry import Tiles, lay_out, move_boxes
from pixmill.train.operations.draws import uniforms
from pixmill.train.samples.adapting import Servable
from pixmill.train.samples.protocol import Samples
from pixmill.train.sampling import Balance

_MOST_THREADS = 16
"""Each thread keeps a batch in memory, and this many outrun any model."""
_HABITS = LOADER_HABITS | dict.fromkeys(
    ("collate_fn", "pin_memory", "device"), "use pixmill.torch.DetectionDataset in a DataLoader"
)

DetectionBatch = tuple[Pixels, Floats, list[str], Ints]


class DetectionLoader(EpochLoader[DetectionBatch]):
    """Yields (images, targets, keys, shapes). The loader never overwrites a batch that you hold.

    The images are uint8 (B, C, H, W). The targets are float32 (n, 6): index in the batch, class, cx, cy, w, h. The
    shapes are the int64 (B, 2) height and width of each original. `epochs`, the length of the training, lets `augment`
    switch mosaic off toward the end. `size` letterboxes each image as it is served; a packed set has 640 by default.
    The other keywords are those of `Loader`; `threads` defaults to all cores, and a batch has its keys whatever
    `with_keys` says.
    """

    @with_habits(_HABITS)
    def __init__(
        self,
        dataset: Servable,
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
        with_keys: bool = True,
    ) -> None:
        check_switch("with_keys", with_keys)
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
        self._composer = Composer(self._source, augment, epochs, size)
        sample_bytes = math.prod(self._composer.shape)
        self._pace(sample_bytes)
        batch_bytes = min(self.batch_size, len(self._order)) * sample_bytes
        self._buffers = BufferPool(batch_bytes, spares=self._batches_in_flight)

    def _plan(self, draws: Hashes) -> Hashes:
        return draws

    def _assemble(self, request: BatchRequest) -> DetectionBatch:
        images = self._buffers.take((len(request.indexes), *self._composer.shape), np.uint8)
        return self._composer.compose(
            request.indexes, request.plan[request.part], request.window, request.epoch, images
        )

    def _samples(self, batch: DetectionBatch) -> Iterator[tuple[Pixels, list[Overlay]]]:
        images, targets, *_ = batch
        field = boxes_of(self._source)
        for sample, image in enumerate(images):
            yield image, [replace(field.targets.batch_overlay(targets, sample), classes=field.classes)]

    def _described(self) -> Iterable[object]:
        return f"uint8 {self._composer.shape}", self._composer.augment


class Composer:
    """Builds detection samples, with mosaic augmentation if asked, each from its row and its random seed."""

    def __init__(
        self, samples: Samples, augment: Mosaic | None, epochs: int | None, size: int | str | Size | None = None
    ) -> None:
        boxes_of(samples)
        if samples.deep:
            raise UsageError(
                f"{samples!r} has {samples.deep}, and detection batches need 8-bit colour; index it directly"
            )
        if not isinstance(augment, Mosaic | None):
            raise UsageError(f"for a detection set, augment takes a pixmill.Mosaic; got {augment!r}")
        if augment and not mosaic_pixels.kernel():
            mosaic_pixels.opencv()
        self._samples, self._augment = samples, augment
        self._epochs = None if epochs is None else check_whole("epochs", epochs, 1)
        if augment and augment.mosaic and self._epochs and self._epochs <= augment.off_for_last:
            told = f"with epochs={epochs} and Mosaic(off_for_last={augment.off_for_last}), no epoch has mosaics"
            warnings.warn(f"{told}; lower off_for_last", stacklevel=4)
        self._letterboxed: Letterboxed | None = None
        if size is None and samples.size:
            self._size = samples.size
        else:
            self._size = check_size(KIND.size if size is None else size)
            self._letterboxed = Letterboxed(samples, self._size)

    @property
    def augment(self) -> Mosaic | None:
        return self._augment

    @property
    def shape(self) -> tuple[int, int, int]:
        return self._samples.channels, self._size[1], self._size[0]

    def _pictures(self, rows: Ints) -> Callable[[int], Pixels]:
        """Fetch some rows, and return a function that gives the picture at each position among them."""
        fetched = self._samples.fetch(rows)
        if letterboxed := self._letterboxed:
            return lambda position: letterboxed.image(fetched, position, rows[position])
        return fetched.image

    def compose(self, rows: Ints, draws: Hashes, pool: Ints, epoch: int, images: Pixels) -> DetectionBatch:
        """Fill `images` and return the batch with its boxes. A mosaic's other images come from the rows in `pool`."""
        samples, size = self._samples, (images.shape[3], images.shape[2])
        boxes = self._letterboxed.boxes if self._letterboxed else boxes_of(samples).targets
        if self._augment is None:
            picture = self._pictures(rows)
            for position, image in enumerate(images):
                image[...] = picture(position)
            own = boxes.boxes.take(rows)
            targets = np.column_stack([own.owners, own.values]).astype(np.float32)
        else:
            tiles = lay_out(self._augment.in_epoch(epoch, self._epochs), draws, rows, pool, boxes, size)
            self._paint(self._augment, tiles, draws, images)
            targets = move_boxes(tiles, boxes, size)
        return images, targets, list(samples.keys[rows]), samples.recorded_sizes(rows)[:, :1:-1].copy()

    def _paint(self, augment: Mosaic, tiles: Tiles, draws: Hashes, images: Pixels) -> None:
        picture, inverses = self._pictures(tiles.rows), inverted(tiles.matrices[:, :2])
        rects, layers = tiles.rects.tolist(), tiles.layers.tolist()
        edges = np.searchsorted(tiles.samples, np.arange(len(images) + 1)).tolist()
        reach = np.array([augment.hue, augment.saturation, augment.value])
        gains = ((2 * uniforms(draws, "hsv", 3).T - 1) * reach + [0, 1, 1]).tolist()
        for sample, image in enumerate(images):
            own = range(edges[sample], edges[sample + 1])
            canvases = [image, np.empty_like(image)] if layers[own[-1]] else [image]
            for canvas in canvases:
                canvas.fill(CANVAS_LEVEL)
            for tile in own:
                mosaic_pixels.paint_tile(picture(tile), rects[tile], inverses[tile], canvases[layers[tile]])
            if len(canvases) > 1:
                # The median of 63 uniform numbers follows Beta(32, 32).
                mosaic_pixels.blend(
                    image, canvases[1], float(np.median(uniforms(draws[sample : sample + 1], "blend", 63)))
                )
            if reach.any():
                mosaic_pixels.recolour(image, *gains[sample])
