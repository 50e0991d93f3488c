"""Exports WebDataset tar shards.

A sample is an image, a `.cls` with its class id, and a `.json` with its key and targets.
"""

import json
import tarfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from pixmill.base.columns import encode
from pixmill.exporting.export import Export, SplitRows
from pixmill.exporting.rasters import raster_file
from pixmill.store.files import HashedFile
from pixmill.store.report import spelt

_SHARD_BYTES = 512 << 20
_MOST_SAMPLES = 10_000


def write(export: Export) -> None:
    for part in export.parts:
        samples, most = enumerate(_samples(export, part)), export.batch_rows or _MOST_SAMPLES
        for number, first in enumerate(samples):
            file, size = export.files.create(name := f"{part.name}-{number:06d}.tar"), 0
            for row, members in chain([first], islice(samples, most - 1)):
                for extension, data in members.items():
                    _add(file, f"{row:09d}.{extension}", data)
                if (size := size + sum(map(len, members.values()))) >= _SHARD_BYTES:
                    break
            file.write(bytes(2 * tarfile.BLOCKSIZE))
            export.files.finish(name)
    export.write_label_map()


def _samples(export: Export, part: SplitRows) -> Iterator[dict[str, bytes]]:
    targets, classes = part.dataset.stored_targets(), export.manifest.classes
    for row, key, label, (extension, image) in zip(
        part.rows.tolist(), part.keys, part.labels.tolist(), export.image_files(part), strict=True
    ):
        facts: dict[str, Any] = {"source_key": spelt(key), "label": classes[label] if label >= 0 else None}
        members = {extension: image, "cls": b"%d" % label}
        if not export.manifest.kind.label_serves:
            del facts["label"], members["cls"]
        facts |= targets.plain(row, classes)
        if captions := facts.get("captions"):  # Where training scripts look for one.
            members["txt"] = encode(captions[0])
        for layer in export.manifest.storage.fields:
            extension, file = raster_file(part, layer, row)
            members[export.field_file_name(layer.field, f"{layer.raster.noun}.{extension}")] = file
        yield {**members, "json": json.dumps(facts).encode()}


def _add(file: HashedFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    file.write(member.tobuf(tarfile.USTAR_FORMAT) + data + bytes(-len(data) % tarfile.BLOCKSIZE))
