"""Writes `metadata.jsonl`, in which Hugging Face's image folders keep targets and further columns."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pixmill.exporting.export import Export, SplitRows

NAME = "metadata.jsonl"


def write_metadata(export: Export, part: SplitRows, paths: Iterable[str]) -> None:
    """Write the `metadata.jsonl` of one split. `paths` lead from the split's folder to each image."""
    file = export.files.create(name := f"{part.name}/{NAME}")
    for record in _records(export, part, paths):
        file.write(json.dumps(record).encode() + b"\n")
    export.files.finish(name)


def _records(export: Export, part: SplitRows, paths: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Yield a record for each image. Each value and kept column is a field under its own name, unless that is taken."""
    targets, classes, kind = part.dataset.stored_targets(), export.manifest.classes, export.manifest.kind
    for row, label, path in zip(part.rows.tolist(), part.labels.tolist(), paths, strict=True):
        record: dict[str, Any] = {"file_name": path}
        if kind.is_the_label and classes:
            record["label"] = classes[label] if label >= 0 else None
        for group, held in targets.plain(row, classes).items():
            for name, value in held.items() if isinstance(held, dict) else [(group, held)]:
                record[f"{group}.{name}" if name in record else name] = value
        yield record
