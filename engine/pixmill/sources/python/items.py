"""Turns one item of a Python dataset into a label and something that the decoders take."""

import os
import sys
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps

from pixmill.base import formats
from pixmill.base.addresses import is_remote
from pixmill.base.arrays import Pixels
from pixmill.base.display import examples
from pixmill.base.errors import SourceError
from pixmill.imaging.deep.tiffs import to_tiff
from pixmill.settings.recipe import Recipe
from pixmill.settings.source_options import SourceOptions

_IMAGE_NAMES = ("image", "img", "pixel_values", "jpg", "jpeg", "png", "webp", "image_path", "path")
_LABEL_NAMES = ("label", "labels", "target", "class", "cls", "category")
_CHANNELS = (1, 3, 4)
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_ROUNDING = 0.5 / 255
"""How far a float may lie outside 0 to 1, as it does after a resize."""


class Item(NamedTuple):
    """An image and its label, as the dataset gives them."""

    image: Any
    label: Any


class UnclearItem(SourceError):
    """An item is ambiguous. This stops the run, since the other items are bound to be like it."""


class NoImage(Exception):
    """An item holds something else where its image should be."""


def choose_columns(
    names: Sequence[str], options: SourceOptions, images: Sequence[str] = (), labels: Sequence[str] = ()
) -> tuple[str, str | None]:
    """Return the columns of the image and the label. `images` and `labels` are those that are declared as such."""

    def choose(keyword: str, wanted: str | None, found: Sequence[str], usual: str, is_needed: bool) -> str | None:
        found = [wanted] if wanted else [usual] if usual in found else found
        if len(found) > 1 or (found[0] not in names if found else is_needed):
            told = examples([*map(str, names)], len(names), 12)
            none = ', or "none" for no labels' * (usual == "label")
            raise UnclearItem(f"the data has the columns {told}; name that of the {usual} as `{keyword}`{none}")
        return found[0] if found else None

    found = images or [name for name in _IMAGE_NAMES if name in names][:1]
    image = choose("image_column", options.image_column, found, "image", True) or ""
    if options.label_column == "none" and "none" not in names:
        return image, None
    found = ["label"] if "label" in names else labels or [name for name in _LABEL_NAMES if name in names]
    return image, choose("label_column", options.label_column, found, "label", len(names) > 1)


def unpack(item: Any, options: SourceOptions) -> Item:
    """Return the image and the label of a pair, a dict or a bare image."""
    if isinstance(item, Mapping) and item.keys() != {"bytes", "path"}:
        image, label = choose_columns([*item], options)
        return Item(item[image], item[label] if label else None)
    if not isinstance(item, tuple | list):
        return Item(item, None)
    if len(item) == 1 or (item and options.label_column == "none"):
        return Item(item[0], None)
    if len(item) != 2:
        raise UnclearItem(f"it has {len(item):,} parts; yield (image, label) or an image alone")
    return Item(*item)


def label_text(label: Any) -> str:
    """Return a class's name or number as text, which is empty for no label."""
    if hasattr(label, "shape") and np.prod(tuple(label.shape)) == 1:
        label = label.item()
    if label is None or (isinstance(label, float) and np.isnan(label)):
        return ""
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    if isinstance(label, str | bytes):
        return os.fsdecode(label)
    told = repr(label) if isinstance(label, float) else f"of the type {type(label).__name__}"
    raise UnclearItem(
        f'its label is {told}; yield (image, label) with one integer or name, or pass label_column="none"'
    )


def content_of(image: Any, recipe: Recipe) -> bytes | Pixels | Path:
    """Return an image's file or encoded bytes where it still has them, and else its (C, H, W) pixels."""
    if isinstance(image, Mapping):  # Hugging Face's undecoded form.
        image = image.get("bytes") or _from_hub(image.get("path"))
    if isinstance(image, str | os.PathLike):
        return Path(image).expanduser()
    if isinstance(image, BytesIO):
        return image.getvalue()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, Image.Image):
        return _unloaded_file(image) or _from_pillow(image, recipe)
    if hasattr(image, "detach"):
        image = image.detach().cpu()
        image = image.float() if image.is_floating_point() else image  # numpy has no bfloat16.
    if not hasattr(image, "__array__"):
        raise NoImage(f"an object of the type {type(image).__name__} is no image")
    return _from_array(np.asarray(image), recipe)


def _from_hub(path: str | None) -> str | bytes | None:
    """Read the addresses that only Hugging Face's library knows, such as those of a streamed archive."""
    if path and "://" in path and not is_remote(path) and "datasets" in sys.modules:
        with sys.modules["datasets.utils.file_utils"].xopen(path, "rb") as file:
            return bytes(file.read())
    return path


def _unloaded_file(image: Image.Image) -> bytes | None:
    """Return the file of an image that Pillow has opened and nothing has decoded, drafted or sought in."""
    if not isinstance(image, ImageFile.ImageFile) or getattr(image, "_im", True) is not None:
        return None
    if image.tell() or (image.format == "JPEG" and image.decoderconfig):
        return None
    if image.fp and not getattr(image.fp, "closed", False):
        image.fp.seek(0)
        data = image.fp.read()
    else:
        data = Path(os.fsdecode(image.filename)).read_bytes() if image.filename else b""
    return data if formats.sniff(data) else None


def _from_pillow(image: Image.Image, recipe: Recipe) -> bytes | Pixels:
    if recipe.exif and image.format:  # A file gives the same rows whether or not it has been loaded.
        image = ImageOps.exif_transpose(image)
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        return _from_samples(np.asarray(image)[:, :, None], recipe)
    if image.mode not in _PNG_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.info.pop("icc_profile", None)
    if image.has_transparency_data or (recipe.srgb and image.info.get("icc_profile")):
        return _as_png(image)
    if not (image.width and image.height):
        raise NoImage("it has no pixels")
    image = image if image.mode in ("L", "RGB") else image.convert("L" if image.mode == "1" else "RGB")
    planes = b"".join([image.tobytes("raw", band) for band in image.mode])
    return np.frombuffer(planes, np.uint8).reshape(-1, image.height, image.width)


def _as_png(image: Image.Image) -> bytes:
    """Wrap pixels in a file without compressing them, so that alpha and profiles are treated as in any file."""
    image.save(file := BytesIO(), "PNG", compress_level=0)
    return file.getvalue()


def _from_array(array: NDArray[Any], recipe: Recipe) -> bytes | Pixels:
    shape = array.shape
    if array.ndim == 1 and array.dtype == np.uint8 and formats.sniff(array.tobytes()):
        return array.tobytes()
    if array.ndim > 3:
        raise UnclearItem(
            f"it has the shape {shape}; yield one image at a time, as a dataset or zip(images, labels) does"
        )
    if array.ndim < 2 or not array.size or array.dtype.kind not in "buif":
        raise NoImage(f"an array of {array.dtype} with the shape {shape} is no image")
    if array.ndim == 2:
        return _from_samples(array[:, :, None], recipe)
    is_chw, is_hwc = shape[0] in _CHANNELS, shape[2] in _CHANNELS
    if recipe.kept_channels == "all" and not (is_chw or is_hwc):  # Bands are fewer than lines and columns.
        is_chw, is_hwc = shape[0] <= shape[2], shape[2] <= shape[0]
    if is_chw and is_hwc and array.size > 1:
        raise UnclearItem(
            f"its shape {shape} may be HWC or CHW; yield PIL.Image.fromarray(image) for HWC, "
            "or torchvision's to_pil_image(image) for CHW"
        )
    if not (is_chw or is_hwc):
        raise UnclearItem(f"its shape {shape} is neither HWC nor CHW; yield images of 1, 3 or 4 channels")
    return _from_samples(array if is_hwc else array.transpose(1, 2, 0), recipe)


def _from_samples(samples: NDArray[Any], recipe: Recipe) -> bytes | Pixels:
    """Convert (H, W, C) samples. Those deeper than 8 bits get the dataset's scale, as TIFF files do."""
    kind, width = samples.dtype.kind, samples.dtype.itemsize
    if recipe.deep and (recipe.kept_channels == "all" or samples.shape[2] != 4):
        return to_tiff(samples.transpose(2, 0, 1), compress=False)
    if recipe.deep:
        return _as_tiff(samples)
    if kind == "b":
        samples = samples * np.uint8(255)
    elif width == 2 and kind != "f":
        return _as_tiff(samples)
    elif samples.dtype != np.uint8:
        if recipe.value_range or (recipe.bit_depth and kind != "f"):
            return _as_tiff(samples.astype(np.float32 if kind == "f" else np.int32))
        samples = _as_bytes(samples)
    if samples.shape[2] == 4:
        return _as_png(Image.fromarray(np.ascontiguousarray(samples)))
    return np.ascontiguousarray(samples.transpose(2, 0, 1))


def _as_bytes(samples: NDArray[Any]) -> Pixels:
    low, high, is_float = samples.min(), samples.max(), samples.dtype.kind == "f"
    if is_float and -_ROUNDING < low <= high < 1 + _ROUNDING:
        scaled: Pixels = np.rint(np.multiply(samples, 255, dtype=np.float32)).clip(0, 255).astype(np.uint8)
        return scaled
    if not is_float and 0 <= low <= high <= 255:
        return samples.astype(np.uint8)
    raise UnclearItem(
        f"its values run from {low:.4g} to {high:.4g}, not within 0 to {1 if is_float else 255}; name black and white, "
        "as in value_range=(0, 255) or value_range=(-1, 1), or take Normalize out of the dataset's transform"
    )


def _as_tiff(samples: NDArray[Any]) -> bytes:
    import tifffile

    is_grey = samples.shape[2] == 1
    photometric = "minisblack" if is_grey else "rgb"
    tifffile.imwrite(
        file := BytesIO(), samples[:, :, 0] if is_grey else samples, photometric=photometric, metadata=None
    )
    return file.getvalue()
