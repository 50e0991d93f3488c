"""Exports float32 npy files, normalised by the train split's mean and std."""

import numpy as np

from pixmill.base.display import printable
from pixmill.base.errors import DatasetError
from pixmill.exporting.export import Export
from pixmill.imaging.deep.values import normalise
from pixmill.store import npy
from pixmill.store.levels import normalization_terms
from pixmill.store.manifest import json_bytes
from pixmill.store.report import csv_blocks
from pixmill.store.split import images_name


def write(export: Export) -> None:
    mean, spread = export.manifest.moments.mean, export.manifest.moments.std
    if mean is None or spread is None:
        raise DatasetError(
            f"{printable(export.source)}: has no train split to take a mean and std from; convert it first"
        )
    std = [value or 1.0 for value in spread]
    # Each of a channel's 256 levels is worked out once, in double precision.
    tables = ((np.arange(256) / 255 - np.array(mean)[:, None]) / np.array(std)[:, None]).astype("<f4")
    deep = export.manifest.recipe.deep
    terms = normalization_terms(True, export.manifest.moments, len(mean), deep)
    for part in export.parts:
        file = export.files.create(images_name(part.name))
        file.write(npy.header("<f4", (len(part), *export.manifest.shape)))
        for _, images in export.windows(part):
            if deep and terms:
                normalise(images, terms, deep, values := np.empty(images.shape, "<f4"))
            else:
                values = np.stack([table[images[:, channel]] for channel, table in enumerate(tables)], axis=1)
            file.write(values)
        export.files.finish(images_name(part.name))
        npy.write_array(export.files, f"{part.name}/labels.npy", "<i8", part.labels)
        file = export.files.create(f"{part.name}/keys.csv")
        for block in csv_blocks(["key"], ([key] for key in part.keys)):
            file.write(block)
        export.files.finish(f"{part.name}/keys.csv")
    export.files.write("normalization.json", json_bytes({"mean": mean, "std": std}))
    export.write_label_map()
