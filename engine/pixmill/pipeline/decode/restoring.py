"""Restores to the shards the rows that an interrupted merge had moved out of them.

Rows are found by their digests, so nothing needs to be known of that merge, and restoring can itself be interrupted.
"""

import os
import shutil
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import chunks, run_starts
from pixmill.base.lookup import find_last
from pixmill.pipeline.decode.finished import entries_of, gather_outcomes, locate_rows, widest_spans
from pixmill.pipeline.decode.order import stored_order
from pixmill.settings.recipe import SPLITS, Recipe
from pixmill.store.cifar.writer import FOLDER as CIFAR_FOLDER
from pixmill.store.digests import CHECKSUM
from pixmill.store.manifest import dataset_name
from pixmill.store.rows.extents import Extents
from pixmill.store.rows.storages import layers_of
from pixmill.store.transaction import Transaction
from pixmill.system.files import sync_file

_STEPS = 20
"""The staged files shrink after each of this many steps, so that only one step's rows are on disk twice."""


def restore_shards(transaction: Transaction, recipe: Recipe, order: Hashes) -> bool:
    """Put the staged rows back, and return whether those of all kept images were found. Afterwards nothing is staged.

    A row that is not found gets a placeholder's bytes, and so fails its checksum later.
    """
    scratch, is_complete = transaction.scratch, True
    if transaction.holds_rows:
        all_outcomes = gather_outcomes(scratch, recipe, len(order), skip_torn=True)
        for number, (size, layer) in enumerate(layers_of(recipe)):
            folder = transaction.staged / dataset_name(recipe, size)
            shutil.rmtree(folder / CIFAR_FOLDER, ignore_errors=True)
            entries = entries_of(spans := widest_spans(scratch, number))
            outcomes = all_outcomes[entries]
            shards = locate_rows(scratch, recipe, number, spans, order[entries], outcomes)
            (blank := scratch / "placeholder").write_bytes(layer.placeholder())
            splits = (folder / split for split in SPLITS if (folder / split / layer.file_name).exists())
            staged = [layer.extents(split) for split in splits]
            spare = Extents.end_to_end(blank, 0, np.array([blank.stat().st_size]))
            digests = outcomes["pixels"][:, number, CHECKSUM]
            lost = _refill(shards, digests, stored_order(order[entries]), staged, spare)
            is_complete &= bool(outcomes["fault"][lost].all())
    transaction.unstage()
    return is_complete


def _refill(shards: Extents, digests: Hashes, order: Ints, staged: list[Extents], spare: Extents) -> Ints:
    """Write the missing rows, and return those that were found nowhere.

    `order` runs from the shards' beginnings to their ends, which is backwards through the staged files.
    """
    is_whole = shards.are_whole()
    missing = order[~is_whole[order]]
    # What `--dedupe` dropped is in no staged file, but the row that it repeats is there or in a shard.
    stock = Extents.concatenate([shards.take(is_whole), *staged, spare])
    known = np.concatenate([digests[is_whole], *(part.digests()[:, CHECKSUM] for part in staged)])
    found = len(known) - 1 - find_last(digests[missing], known[::-1])
    for step in chunks(len(missing), len(missing) // _STEPS + 1):
        own = step.start + np.argsort(shards.files[missing[step]], kind="stable")
        for part in np.split(own, run_starts(shards.files[missing[own]])[1:]):
            first = missing[part[0]]
            _write(Path(shards.paths[shards.files[first]]), int(shards.offsets[first]), stock, found[part])
        needed, ends = stock.take(found[step.stop :]), np.zeros(len(stock.paths), np.int64)
        np.maximum.at(ends, needed.files, needed.offsets + needed.lengths)
        for file in range(len(shards.paths), len(stock.paths) - 1):
            os.truncate(stock.paths[file], ends[file])
    return np.asarray(missing[found == len(known)])


def _write(path: Path, offset: int, stock: Extents, rows: Ints) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        for _, data in stock.blocks(rows):
            file.write(data.data)
        sync_file(file)
