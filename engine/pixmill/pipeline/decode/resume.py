"""Checks that an interrupted run's shards belong to this command, and reports what has changed if they do not."""

import json
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from io import BytesIO
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import counted, printable, quoted
from pixmill.base.errors import RunError
from pixmill.base.faults import Fault
from pixmill.base.hashing import hash_texts
from pixmill.base.lookup import find_last
from pixmill.base.version import __version__
from pixmill.pipeline.decode.finished import drop_shards, gather_outcomes
from pixmill.pipeline.decode.pixel_settings import REVISABLE
from pixmill.pipeline.decode.shards import OUTCOMES, find_spans
from pixmill.settings.recipe import FINDINGS, SPLITS, Recipe, flag
from pixmill.sources.listing import Listing
from pixmill.store.files import replace_file
from pixmill.store.manifest import json_bytes
from pixmill.store.transaction import Transaction
from pixmill.targets.kinds import kinds_of

_COMMAND = "the command"
_RESTARTED = "restarted"
_SETTINGS = "run.json"


def settings_of(recipe: Recipe, decoders: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings that two runs must share, as JSON values by their flags."""
    fields = {name: value for name, value in asdict(recipe).items() if name not in FINDINGS}  # Listings are compared.
    named = {flag(name): value for name, value in {**fields.pop("source"), **fields}.items()}
    settings: dict[str, Any] = json.loads(json_bytes({**named, "the decoder build": decoders}))
    return settings


def changed_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Yield a phrase for each setting that differs between two runs."""
    for name, value in new.items():
        if old.get(name) != value:
            yield printable(f"{name} was {_as_typed(name, old.get(name))} and is now {_as_typed(name, value)}")


def _as_typed(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "not given", False: "off", True: "on"}[value]
    if name == "--size":
        return ", ".join(f"{width}x{height}" for width, height in value)
    if name == "--split":
        return ",".join(f"{split}={share:g}" for split, share in zip(SPLITS, value, strict=True) if share)
    return json.dumps(value)[:200]


def is_interrupted(transaction: Transaction, command: str) -> bool:
    return _recorded_settings(transaction).get(_COMMAND) == command


def resume_or_begin(
    transaction: Transaction,
    listing: Listing,
    recipe: Recipe,
    decoders: Mapping[str, str],
    command: str,
    restart: bool,
    **basis: str,
) -> Listing:
    """Record this run, or check it against the recorded one. Return the listing in the order that the shards index.

    `basis` is what else must be as it was. A run that was itself begun with `restart` is
    continued by the very same command.
    """
    settings = {**settings_of(recipe, decoders), _COMMAND: command, "pixmill's version": __version__}
    for name in (*REVISABLE, *["padding"] * (recipe.fit != "letterbox")):  # `pixel_settings.Ledger` follows these.
        del settings[flag(name)]
    settings |= {"the width of a mask's ids": 16} if recipe.wide_masks else {}
    if recipe.fields or recipe.found:
        forms = {name: [own.wide_masks, dict(own.found)] for name, own in recipe.by_field.items()}
        settings |= {"the form of the fields": json.loads(json.dumps(forms))}
    settings |= {"the form of a row": repr(recipe.deep)} if recipe.deep else {}
    settings |= {f"the {name}": value for name, value in basis.items()}
    recorded = _recorded_settings(transaction)
    if recorded and (not restart or recorded.get(_RESTARTED)):
        changes = list(changed_settings(recorded, settings))
        if not changes:
            old = Listing.recorded(transaction.folder)
            positions = find_last(hash_texts(old.keys), hash_texts(listing.keys))
            versions, follows_masks = listing.versions(), _stopped_for_changed_masks(transaction, recipe, len(old))
            fields = ("sizes", "ranks") if follows_masks else ("sizes", "stamps", "ranks")
            changes = list(_changed_files(old, replace(listing, stamps=versions), positions, fields))
            if not changes:
                if follows_masks:
                    drop_shards(transaction.scratch, old.stamps != versions[positions])
                    np.save(buffer := BytesIO(), versions[positions])
                    del old  # It maps the file.
                    replace_file(transaction.folder / "versions.npy", buffer.getvalue())
                return listing.take(positions)
        if not restart:
            raise RunError(
                f"{printable(transaction.out)}: holds an interrupted run, but {'; '.join(changes)}. "
                "Put things back as they were to continue it, or pass --restart to start over"
            )
    (transaction.folder / _SETTINGS).unlink(missing_ok=True)
    transaction.clear()
    transaction.scratch.mkdir(parents=True)
    listing = listing.mapped(transaction.folder)
    replace_file(transaction.folder / _SETTINGS, json_bytes({**settings, _RESTARTED: restart}))
    return listing


def _stopped_for_changed_masks(transaction: Transaction, recipe: Recipe, total: int) -> bool:
    """Return whether the run stopped because masks had changed. It then continues with the masks as they are now."""
    if not any(kind.raster for kind in kinds_of(recipe)):
        return False
    outcomes = gather_outcomes(transaction.scratch, recipe, total, skip_torn=True)
    return bool((outcomes["fault"] == Fault.CHANGED_MASK).any())


def _recorded_settings(transaction: Transaction) -> dict[str, Any]:
    """Return the settings of an interrupted run that left finished shards, or an empty dict."""
    record = transaction.folder / _SETTINGS
    has_shards = record.exists() and transaction.scratch.exists() and find_spans(transaction.scratch, OUTCOMES)
    return dict(json.loads(record.read_bytes())) if has_shards else {}


def _changed_files(old: Listing, new: Listing, positions: Ints, fields: Collection[str]) -> Iterator[str]:
    found = np.flatnonzero(positions >= 0)
    for what, keys, rows in (
        ("gone", old.keys, np.flatnonzero(positions < 0)),
        ("new", new.keys, np.setdiff1d(np.arange(len(new)), positions)),
    ):
        if len(rows):
            yield f"the source had {counted(len(old), 'image')} and has {len(new):,}: {quoted(keys[rows[0]])} is {what}"
    # Labels play no part in a shard, but a table's order decides that of its rows.
    for field, show in (("sizes", "{:,} bytes".format), ("stamps", _format_stamp), ("ranks", "the place {:,}".format)):
        rows = found[getattr(old, field)[found] != getattr(new, field)[positions[found]]]
        if len(rows) and field in fields:
            before, after = show(getattr(old, field)[rows[0]]), show(getattr(new, field)[positions[rows[0]]])
            yield f"{counted(len(rows), 'file')} changed: {quoted(old.keys[rows[0]])} had {before} and now has {after}"
            return


def _format_stamp(stamp: int) -> str:
    """Format a stamp, which is a time in nanoseconds where the source has one, and otherwise a checksum."""
    is_time = 6 * 10**17 < stamp < time.time_ns() + 10**15
    return f"the time {np.datetime64(int(stamp), 'ns')}" if is_time else f"the stamp {stamp:x}"
