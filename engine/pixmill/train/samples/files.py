"""Loose image files as `Samples`. Each use reads a file once, where it lies, and nothing is written."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL.Image import Image

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.display import counted, printable
from pixmill.base.errors import ImageError
from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.file_decoder import Fallback, FileDecoder, Opened, PillowDecoder, pillow_rgb
from pixmill.imaging.resizer import whole
from pixmill.train.batch_request import Spread
from pixmill.train.samples.protocol import CropViews, Fetched, in_turn
from pixmill.train.samples.unconverted import Unconverted

_FILE_BYTES = 128 << 10
"""The assumed size of a file, that of a typical photo. Finding the true sizes would need a scan."""
_KEPT_BYTES = 512 << 20
"""The decoded pixels that one fetch may hold. An image beyond its share is decoded again when it is cropped."""

Content = bytes | Pixels | Exception


class EncodedSamples(Unconverted):
    """Images that are decoded as they are served. A subclass says where their bytes are."""

    read_at_once = 32
    """The images that one thread reads in a row."""
    advice = "repair or remove the file"

    def __init__(self, count: int, labels: ArrayLike | None, classes: Sequence[str], channels: int) -> None:
        super().__init__(count, labels, classes, _FILE_BYTES)
        self.channels = channels

    @property
    @abstractmethod
    def decoder(self) -> FileDecoder: ...

    @abstractmethod
    def read(self, rows: Ints) -> Iterable[Content]:
        """Return each row's file, or its (C, H, W) pixels, or the reason that it has neither."""

    def path(self, row: int) -> str:
        """Return what an error calls the row."""
        return self.keys[row]

    def fetch(self, rows: Ints, spread: Spread = in_turn) -> Fetched:
        images: list[Any] = [None] * len(rows)
        decoder, most_kept = self.decoder, _KEPT_BYTES // max(len(rows), 1)

        def open_part(part: slice) -> None:
            for position, content in enumerate(self.read(rows[part]), part.start):
                try:
                    if isinstance(content, Exception):
                        raise content
                    images[position] = decoder.open(content, most_kept)
                except Exception as error:
                    raise self.blamed(rows[position], error) from error

        spread(open_part, chunks(len(rows), self.read_at_once))
        return _FetchedFiles(self, rows, images)

    def blamed(self, row: int, error: Exception) -> Exception:
        """Wrap a decoder's error in one that names the row's file. A `MemoryError` keeps its type."""
        if isinstance(error, MemoryError):
            return MemoryError(f"{printable(self.path(row))}: there is not enough memory to decode it")
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        cause = str(Rejected(Fault.NOT_AN_IMAGE)) if cause.startswith("cannot identify image") else cause
        return ImageError(f"{printable(self.path(row))}: {cause or type(error).__name__}; {self.advice}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "decoder"}


class FileSamples(EncodedSamples):
    """A list of image files, with the pixels that torchvision's `pil_loader` gives. A file's key is its path.

    It needs no scan and no index. `fallback` decodes each file that the native kernels do not support.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        labels: ArrayLike | None = None,
        classes: Sequence[str] = (),
        fallback: Fallback = pillow_rgb,
    ) -> None:
        self._paths, self._fallback = [os.fspath(path) for path in paths], fallback
        super().__init__(len(self._paths), labels, classes, 3)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'image file')}, {counted(len(self.classes), 'class', 'classes')}>"

    @cached_property
    def keys(self) -> TextColumn:
        return TextColumn.of(self._paths)

    @cached_property
    def decoder(self) -> FileDecoder:
        return PillowDecoder(self._fallback)

    def path(self, row: int) -> str:
        return self._paths[row]

    def read(self, rows: Ints) -> Iterable[Content]:
        return [_read_file(self._paths[row]) for row in rows.tolist()]


def _read_file(path: str) -> bytes | OSError:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        return error


class _FetchedFiles(Fetched):
    def __init__(self, samples: EncodedSamples, rows: Ints, images: list[Opened]) -> None:
        self._samples, self._rows, self._images = samples, rows, images
        self._sizes = np.array([image.size for image in images], np.int64).reshape(-1, 2)

    @property
    def sizes(self) -> Ints:
        return self._sizes

    def crop(self, positions: Ints, views: CropViews, isolate: bool, filter: str = "bilinear") -> None:
        decoder, images = self._samples.decoder, [self._images[position] for position in positions.tolist()]
        for left in decoder.crop_jpegs(images, views, isolate, filter):
            targets = [whole(out[left], tuple(boxes[left].tolist())) for boxes, out in views]
            try:
                decoder.crop(images[left], targets, isolate, filter)
            except Exception as error:
                raise self._samples.blamed(self._rows[positions[left]], error) from error

    def image(self, position: int) -> Pixels:
        return np.atleast_3d(np.asarray(self.pil_image(position))).transpose(2, 0, 1).copy()

    def pil_image(self, position: int) -> Image:
        try:
            image = self._samples.decoder.pil_image(self._images[position].content)
        except Exception as error:
            raise self._samples.blamed(self._rows[position], error) from error
        mode = "L" if self._samples.channels == 1 else "RGB"
        return image if image.mode == mode else image.convert(mode)
