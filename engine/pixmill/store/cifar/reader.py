"""`pixmill.load_cifar_batch`, and joining several batches into one array."""

import os
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.columns import chunks
from pixmill.store.cifar.batch import LoadedBatch
from pixmill.store.cifar.collection import read_collection
from pixmill.store.cifar.diagnosis import CifarError, blaming
from pixmill.store.cifar.members import check_temporary_room, is_archive_name

JOIN_IN_MEMORY_UP_TO = 256 << 20


def load_cifar_batch(
    path: str | os.PathLike[str], *, coarse: bool = False, shape: Sequence[int] | None = None
) -> tuple[Pixels, Ints]:
    """Return the uint8 (N, H, W, C) images and int64 labels of a pickled or binary batch. No code in it is run.

    The images are read-only: a view of the file wherever it holds them as plain bytes. Labels count from 0.
    `coarse` chooses CIFAR-100's 20 classes. `shape` is (C, H, W), or (H, W, C) for interleaved rows.
    """
    file = Path(path).expanduser()
    with blaming(str(file)):
        if file.is_dir() or is_archive_name(file.name):
            raise CifarError("is not one batch; name a file such as data_batch_1, or use pixmill.open")
    collection = read_collection(file, shape)
    for warning in collection.warnings:
        warnings.warn(warning, stacklevel=2)
    images = even_images(collection.batches)[0].transpose(0, 2, 3, 1)
    images.flags.writeable = False
    return images, collection.labels(coarse)[0]


def even_images(batches: Sequence[LoadedBatch]) -> list[Pixels]:
    """Return each batch's (N, C, H, W) images, which must all have one shape."""
    arrays: list[Pixels] = []
    for batch in batches:
        if isinstance(batch.images, list) or (arrays and batch.images.shape[1:] != arrays[0].shape[1:]):
            shapes = dict.fromkeys([*(array.shape[1:] for array in arrays), *(image.shape for image in batch.images)])
            sizes = " and ".join(f"{width}x{height}x{channels}" for channels, height, width in list(shapes)[:2])
            with blaming(batch.member.where):
                raise CifarError(f"the images differ in size ({sizes}); `pixmill convert` brings them to one")
        arrays.append(batch.images)
    return arrays


def join_images(batches: Sequence[LoadedBatch], in_memory: bool) -> Pixels:
    """Return the images of several batches as one read-only, contiguous array.

    A single planar batch is mapped in place. A large copy goes to an anonymous temporary file.
    """
    arrays, member = even_images(batches), batches[0].member
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    size = sum(array.size for array in arrays)
    with blaming(member.where):
        if len(arrays) == 1 and arrays[0].flags.c_contiguous and not in_memory:
            place = None if member.archive else batches[0].placement()
            images = np.memmap(member.path, np.uint8, "r", place[0], shape) if place else arrays[0]
        elif in_memory or size <= JOIN_IN_MEMORY_UP_TO:
            images = np.concatenate(arrays, out=np.empty(shape, np.uint8))
        else:
            check_temporary_room(size)
            with tempfile.TemporaryFile() as file:
                for array in arrays:
                    for part in chunks(len(array), max(1, (8 << 20) // array[0].size)):
                        file.write(array[part].tobytes())
                file.flush()
                images = np.asarray(np.memmap(file, np.uint8, "r", 0, shape))
    images.flags.writeable = False
    return images
