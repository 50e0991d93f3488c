"""Selects the images inside Parquet files and other containers, with their own columns as the table `row`."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.base.display import natural_key
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLITS
from pixmill.sources.containers.shard import Shard, Wanted
from pixmill.sources.description.schema import OWN_ROWS, WITH_LABELS, PartSpec
from pixmill.sources.interpreter.selection import Paths, Selection, select
from pixmill.sources.interpreter.table import Sheet
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.interpreter.usage_log import UsageLog
from pixmill.sources.join import join
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Locations
from pixmill.sources.naming import distinct_names
from pixmill.sources.request import Request
from pixmill.sources.roots import Root


def select_contents(root: Root, part: PartSpec, request: Request, usage: UsageLog) -> tuple[Selection, list[Sheet]]:
    """Return a part's images and their columns. `images` matches the container files, or a root that is one."""
    module = import_module(f"pixmill.sources.containers.{part.format}")
    if part.format in WITH_LABELS:
        listing, used = module.read(root, part.column, request)
        usage.use(root, used)
        if (split := part.images[0][0]) >= 0:
            listing = replace(listing, splits=np.array(split))
        return Selection(listing, {"class": Texts(TextColumn.of(listing.classes), listing.labels)}), []
    paths = TextColumn.of(sorted(module.files_in(root), key=natural_key))
    if not len(paths):
        raise SourceError(f"{part.where}: {root.shown('')} has no files of the format {part.format}")
    files = select(Listing(paths, Locations((), paths)), Paths.of(paths), part, root)
    shards: list[Shard] = [module.read(root, name, _wanted(part), request) for name in files.listing.keys]
    for shard in shards:  # The members of several tars may have the same names.
        is_nested = part.format == "webdataset" and len(shards) > 1
        usage.use(root, (f"{shard.name}/{name}" for name in shard.used) if is_nested else shard.used)
    listings, sheets = [], []
    for shard, split in zip(shards, files.listing.splits.tolist(), strict=True):
        listings.append(replace(shard.listing, splits=np.array(split)))
        is_test = split == SPLITS.index("test") and "split" not in (shard.grid.header or ())
        sheets.append(Sheet(shard.grid, {"split": "test"} if is_test else {}, texts=shard.texts))
    owners = np.repeat(np.arange(len(shards)), [*map(len, listings)])
    listing = join(listings, distinct_names(shard.name for shard in shards))
    names = {name: texts.take(owners) for name, texts in files.names.items()}
    return Selection(listing, {name: own for name, own in names.items() if name != "folder"}), sheets


def _wanted(part: PartSpec) -> Wanted:
    def own(names: list[str]) -> list[str]:
        return [name.partition(".")[2] for name in names if name.startswith(f"{OWN_ROWS}.")]

    labels = {name: target.kind for target in part.targets for name in own([*target.names()])}
    kept = own([name for value in part.keep.values() for name in value.names()])
    is_mapped = any(target.classes is not None for target in part.targets)
    return Wanted(part.column, [*dict.fromkeys(own(part.names()))], labels, kept, not is_mapped)
