"""Parsing one CIFAR batch file, pickled or binary, into pixels and labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples
from pixmill.store.cifar.diagnosis import FETCH, CifarError, check_head, is_pickle, not_a_pickle_error
from pixmill.store.cifar.members import META_NAMES, Member, is_batch_name
from pixmill.store.cifar.meta import Meta, add_facts
from pixmill.store.cifar.pixels import SHAPE_FIX, RowForm, parse_form, square_form
from pixmill.store.cifar.unpickle import allowance
from pixmill.store.cifar.values import as_labels, as_numbers, as_pixels, as_texts, load_dict

_BINARY_SIDES = (32, 64, 96, 128, 224, 256)
_LABEL_KEYS = {"fine": ("labels", "fine_labels", "label", "targets"), "coarse": ("coarse_labels",)}


@dataclass
class LoadedBatch:
    """The contents of one batch file."""

    member: Member
    images: Pixels | list[Pixels]
    """uint8 (N, C, H, W), or a (C, H, W) for each image where they differ in size."""
    form: RowForm | None
    """How the rows were read. None where each states its own size."""
    is_guess: bool
    """Whether the rows were assumed to be planar, because no file says how they are ordered."""
    labels: dict[str, Ints] = field(default_factory=dict)
    """int64 (N,), under `fine` and `coarse`."""
    filenames: TextColumn | None = None
    has_mean: bool = False

    def __len__(self) -> int:
        return len(self.images)

    def placement(self) -> tuple[int, int, RowForm] | None:
        """Return the first row's offset in the file, the stride and the form, or None unless rows are stored whole."""
        images, content = self.images, self.member.content
        if isinstance(images, list) or not len(images) or not np.may_share_memory(images, content):
            return None
        _, channels, height, width = images.shape
        for interleaved, first in ((False, images[0]), (True, images[0].transpose(1, 2, 0))):
            if first.flags.c_contiguous:
                start = images.ctypes.data - content.ctypes.data
                return start, images.strides[0], RowForm((channels, height, width), interleaved)
        return None


def read_batch(member: Member, meta: Meta, form: RowForm | None = None) -> LoadedBatch:
    """Parse a batch, and add any class names in it to `meta`.

    `form` overrides the shape that the files give. Raises `CifarError`.
    """
    head, size = member.head, len(member.content)
    is_binary = member.name.lower().endswith(".bin")
    layouts = _binary_layouts(size, meta, form or meta.form)
    # A label and pixels can look like any file signature, so a `.bin` of the right length skips that check.
    if not (is_binary and layouts):
        check_head(head)
    if is_pickle(head) and not (is_binary and layouts and member.content[-1] != ord(".")):
        try:
            return _pickled(member, meta, form)
        except CifarError:
            if not (is_binary and layouts):
                raise
    if layouts and (is_binary or is_batch_name(member.name)):
        return _binary(member, layouts, is_guess=not (form or meta.form))
    if is_binary:
        record = (form or meta.form or square_form(3072)).size + 1 + ("coarse" in meta.names)
        raise CifarError(
            f"its {size:,} bytes are not a whole number of {record:,}-byte records, so it is cut short or its images "
            f"have another size; {FETCH}, or {SHAPE_FIX}"
        )
    if member.name in META_NAMES[2:]:
        raise CifarError("is a meta file, with no images; name a batch, or their folder")
    raise not_a_pickle_error(head)


def _binary_layouts(size: int, meta: Meta, form: RowForm | None) -> list[tuple[int, RowForm]]:
    """Return each (label bytes, form) whose records would exactly fill the file."""
    forms = [form] if form else [RowForm((3, side, side)) for side in _BINARY_SIDES]
    widths = (2,) if "coarse" in meta.names else (1,) if meta.origins.get("fine") == "batches.meta.txt" else (1, 2)
    fitting = [(width, each) for each in forms for width in widths if size % (width + each.size) == 0]
    return fitting if size or form else []


def _binary(member: Member, layouts: list[tuple[int, RowForm]], is_guess: bool) -> LoadedBatch:
    # Choose the layout with the fewest distinct labels, since a wrong one reads pixels as labels.
    width, form = min(layouts, key=lambda layout: len(np.unique(member.content[:: layout[0] + layout[1].size])))
    records = member.content.reshape(-1, width + form.size)
    kinds = ("coarse", "fine")[-width:]
    labels: dict[str, Ints] = {kind: records[:, column].astype(np.int64) for column, kind in enumerate(kinds)}
    return LoadedBatch(member, form.view(records[:, width:]), form, is_guess, labels)


def _pickled(member: Member, meta: Meta, form: RowForm | None) -> LoadedBatch:
    stored, size = load_dict(member.content), len(member.content)
    if "data" not in stored:
        own = Meta()
        add_facts(own, stored, member)
        if "fine" in own.names:
            names = counted(len(own.names["fine"]), "class", "classes")
            raise CifarError(f"is a meta file, with the names of {names} and no images; name a batch, or their folder")
        raise CifarError(f"has no `data`, so it is no CIFAR batch; its keys are {examples(stored, len(stored), 8)}")
    add_facts(meta, stored, member)
    batch = LoadedBatch(member, *_images(stored, form, meta.form, allowance(size)), has_mean="mean" in stored)
    for kind, keys in _LABEL_KEYS.items():
        if key := next((key for key in keys if stored.get(key) is not None), None):
            batch.labels[kind] = as_labels(stored[key], key, len(batch), allowance(size))
    if stored.get("filenames") is not None:
        filenames = as_texts(stored["filenames"], "filenames", size)
        batch.filenames = filenames if len(filenames) == len(batch) else None
    return batch


def _images(
    stored: dict[str, Any], form: RowForm | None, told: RowForm | None, room: int
) -> tuple[Pixels | list[Pixels], RowForm | None, bool]:
    data = stored["data"]
    if "image_sizes" in stored and not form:
        return _sized_images(data, as_numbers(stored["image_sizes"], "image_sizes", room), room), None, False
    rows = as_numbers(data, "data", room)
    if rows.shape == (0,):
        return np.zeros((0, 0, 0, 0), np.uint8), None, False
    if rows.ndim == 3 and rows.shape[1] == 1:
        rows = rows[:, 0]
    if rows.ndim < 2 or not (length := int(np.prod(rows.shape[1:]))):
        raise CifarError(f"its `data` has the shape {rows.shape}; save it with a row for each image")
    rows = as_pixels(rows)
    if not form and rows.ndim > 2 and not (form := parse_form(rows.shape[1:])):
        raise CifarError(f"its images have the shape {rows.shape[1:]}; save them as RGB or grey")
    form = form or parse_form(stored.get("shape")) or told
    if form and form.size != length:
        raise CifarError(
            f"its rows have {length:,} values, and images of shape {form.shape} have {form.size:,}; fix that"
        )
    chosen = form or square_form(length)
    return chosen.view(rows), chosen, form is None


def _sized_images(data: Any, sizes: NDArray[Any], room: int) -> Pixels | list[Pixels]:
    """Read planar rows that each have their own height and width, as Datumaro writes them."""
    is_rows = isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim > 1)
    if not is_rows or sizes.shape != (len(data), 2) or sizes.dtype.kind not in "iu" or not sizes.size:
        raise CifarError("its `image_sizes` is not a height and a width for each row of `data`; save one pair for each")
    images = []
    for number, (row, (height, width)) in enumerate(zip(data, sizes.tolist(), strict=True)):
        pixels = as_pixels(as_numbers(row, "data", room).reshape(-1))
        if min(height, width) < 1 or len(pixels) not in (height * width, 3 * height * width):
            raise CifarError(
                f"row {number} has {len(pixels):,} values, which is no {width}x{height} image; fix its size"
            )
        if (room := room - len(pixels)) < 0:
            raise CifarError("its `data` repeats rows to many times the file's size; save it as one array")
        images.append(pixels.reshape(-1, height, width))
    return np.stack(images) if len({image.shape for image in images}) == 1 else images
