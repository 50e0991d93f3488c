"""Exports fields that have pixels, such as masks, as files beside `split/images/` or in a WebDataset sample."""

from collections.abc import Iterator

from pixmill.base.columns import TextColumn
from pixmill.exporting.export import Export, SplitRows
from pixmill.exporting.folder import distinct, safe_name, save_new
from pixmill.exporting.metadata import write_metadata
from pixmill.store.rows.fields import FieldLayer


def raster_file(part: SplitRows, layer: FieldLayer, row: int) -> tuple[str, bytes]:
    """Return an extension and a lossless file."""
    return layer.raster.file(part.dataset.near(part.rows[:0]).fields[layer.field].pixels(row))


def write(export: Export) -> None:
    """Write the images, and a folder for each field that has pixels.

    The folder is named after the file that stores the field. The other fields go into a table.
    """
    manifest = export.manifest
    layers = {layer.file_name.rpartition(".")[0]: layer for layer in manifest.storage.fields}
    for part in export.parts:
        home, paths = export.files.root / part.name, []
        for name in ("images", *layers):
            (home / name).mkdir(parents=True)
        stems = distinct(TextColumn.of(_stems(part)))
        for stem, row, (suffix, data) in zip(stems, part.rows.tolist(), export.image_files(part), strict=True):
            paths.append(f"images/{stem}.{suffix}")
            save_new(home / paths[-1], data)
            for name, layer in layers.items():
                extension, file = raster_file(part, layer, row)
                save_new(home / name / f"{stem}.{extension}", file)
        if manifest.fields or manifest.columns:
            write_metadata(export, part, paths)
    for layer in layers.values():
        if text := layer.raster.class_list(export.parts[0].dataset.field_classes(layer.field)):
            export.files.write(export.field_file_name(layer.field, "class_names.txt"), text.encode())
    export.write_label_map()


def _stems(part: SplitRows) -> Iterator[str]:
    return (safe_name(key.rpartition("/")[2].rpartition(".")[0]) for key in part.keys)
