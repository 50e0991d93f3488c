"""Preparing new images for inference, exactly as a loader would serve them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Pixels
from pixmill.base.errors import UsageError
from pixmill.base.ragged import Ragged
from pixmill.imaging.cropping import crop_encoded, crop_pixels
from pixmill.imaging.deep.values import normalise
from pixmill.imaging.geometry import centre_boxes, stored_sizes
from pixmill.imaging.preprocess import Preprocessor
from pixmill.settings.values import Size, check_choice, check_number, check_size
from pixmill.store.levels import LAYOUTS, Normalize, normalization_terms
from pixmill.store.manifest import Manifest


def prepare(
    preprocessor: Preprocessor,
    manifest: Manifest,
    images: object,
    size: int | str | Size | None,
    crop_fraction: float | None,
    normalize: Normalize,
    layout: str,
) -> NDArray[Any]:
    """Decode, crop and normalise images into one batch. See `Dataset.prepare`."""
    check_choice("layout", layout, LAYOUTS)
    recipe, is_packed = manifest.recipe, manifest.row_shape is None
    terms = normalization_terms(normalize, manifest.moments, recipe.channels, recipe.deep)
    if is_packed and size is None:
        raise UsageError(
            "a packed dataset has no size of its own; pass those that you validate with, such as size=224 and "
            "crop_fraction=0.875"
        )
    width, height = sides = manifest.size if size is None else check_size(size)
    fraction = 1 if crop_fraction is None else check_number("crop_fraction", crop_fraction, 0.01, 1)
    given = _listed(images)
    batch: Pixels = np.empty((len(given), recipe.channels, height, width), recipe.dtype)
    only = np.zeros(1, np.int64)
    for image, out in zip(given, batch[:, None], strict=True):
        if is_packed:
            packed = preprocessor.pack(image)
            boxes = centre_boxes(stored_sizes(np.array([packed.original]), manifest.size, recipe), sides, fraction)
            file = Ragged(np.frombuffer(packed.data, np.uint8), np.array([0, len(packed.data)]))
            crop_encoded(recipe, file, None, only, [(boxes, out)], False)
        elif size is None and crop_fraction is None:
            out[0] = preprocessor(image)
        else:
            boxes = centre_boxes(np.array([manifest.size]), sides, fraction)
            crop_pixels(preprocessor(image)[None], only, [(boxes, out)], False, deep=recipe.deep)
    values = batch
    if terms and recipe.deep and len(batch):
        normalise(batch, terms, recipe.deep, values := np.empty(batch.shape, np.float32))
    elif terms:
        values = batch * terms[0][:, None, None] + terms[1][:, None, None]
    return values if layout == "NCHW" else np.ascontiguousarray(values.transpose(0, 2, 3, 1))


def _listed(images: object) -> list[object]:
    if isinstance(images, np.ndarray):
        return [*images] if images.ndim == 4 else [images]
    is_one = isinstance(images, str | bytes | bytearray | memoryview)
    return [*images] if isinstance(images, Iterable) and not is_one else [images]
