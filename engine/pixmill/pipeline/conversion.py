"""One conversion from start to end: scan, produce, place, merge, publish."""

import math
from pathlib import Path

from pixmill.columns import Array
from pixmill.display import byte_size, printable
from pixmill.errors import RunError
from pixmill.imaging import build
from pixmill.pipeline import rejects, resume, stamps
from pixmill.pipeline.boxes import ImageBoxes
from pixmill.pipeline.cautions import batch_cautions, cautions
from pixmill.pipeline.changes import compare
from pixmill.pipeline.holdings import Holdings
from pixmill.pipeline.merge import Merger
from pixmill.pipeline.place import place
from pixmill.pipeline.publish import dataset_name, describe
from pixmill.pipeline.selection import select
from pixmill.pipeline.session import Session, output_bytes
from pixmill.pipeline.shards import rows_kind, stored_order
from pixmill.pipeline.summary import Summary
from pixmill.pipeline.windows import ShardRows
from pixmill.recipe import Recipe, size_name
from pixmill.sources.listing import Listing
from pixmill.store.files import FileSet
from pixmill.store.manifest import Manifest

CIFAR_BY_DEFAULT_UP_TO = 16 << 30


def run_conversion(session: Session, recipe: Recipe, with_boxes: Recipe) -> Summary:
    """`with_boxes` takes the place of `recipe` if the source turns out to have boxes."""
    space, decoders = session.space, build.choose(recipe)
    if space.datasets() and not session.options.restart:
        return _confirm_finished(session, with_boxes if Holdings.read(space.out).manifest.has_boxes else recipe)
    space.refuse_strangers()
    listing = _listing(session, with_boxes)
    recipe = with_boxes if listing.annotations else recipe
    cifar = _cifar_choices(session, recipe, len(listing))
    output = output_bytes(recipe.shapes, cifar, len(listing), len(listing.keys.blob))
    listing, order, outcomes = session.decode(listing, recipe, decoders, output, {"the command": "convert"})
    if outcomes["fault"].all():
        message = f"no image could be kept, of {len(listing):,}. {rejects.common_ground(listing, outcomes)}"
        space.clear()
        raise RunError(message)

    placement = place(listing, outcomes, recipe)
    boxes = listing.annotations and ImageBoxes.of(listing, outcomes["width"], outcomes["height"], recipe)
    for warning in (*cautions(listing, outcomes, placement, recipe), *(boxes.cautions(listing) if boxes else ())):
        session.messages.warn(warning)
    merger = Merger(listing, outcomes, placement, stored_order(order), boxes)
    datasets = dict(_stage(session, merger, order, recipe, decoders, *size) for size in enumerate(cifar))
    stamps.write(space.staged, stamps.of_outcomes(stamps.identify(listing), outcomes, placement.copies.entries))
    space.publish()
    return session.summary(datasets, written=True)


def _listing(session: Session, recipe: Recipe) -> Listing:
    listing, findings = session.scan(recipe)
    listing = select(listing, recipe, findings)
    session.tell(findings)
    return listing


def _confirm_finished(session: Session, recipe: Recipe) -> Summary:
    """The command that made a dataset changes nothing. Any other must say that it means to replace it."""
    holdings, out = Holdings.read(session.space.out), printable(session.space.out)
    differences = resume.changed_settings(resume.settings_of(holdings.recipe, {}), resume.settings_of(recipe, {}))
    if told := "; ".join(differences):
        raise RunError(f"{out}: holds a dataset, but {told}; choose another folder, or pass --restart to replace it")
    listing = _listing(session, recipe)
    changes = compare(listing, holdings, session.space.folder, replacing=True).without_known_rejects(listing, holdings)
    if told := "; ".join(changes.told(listing, holdings).values()):
        raise RunError(
            f"{out}: holds a dataset, and the source differs from it: {told}. "
            "Use `pixmill append`, or pass --restart to convert everything again"
        )
    session.messages.note(f"{out} is up to date; nothing was changed")
    return session.summary(holdings.manifests, written=False)


def _cifar_choices(session: Session, recipe: Recipe, images: int) -> list[bool]:
    """Whether each size gets CIFAR batches."""
    if recipe.format or recipe.task == "detect":
        return ["cifar" in (recipe.format or ())] * len(recipe.sizes)
    choices = [images * math.prod(shape) <= CIFAR_BY_DEFAULT_UP_TO for shape in recipe.shapes]
    for size, chosen in zip(recipe.sizes, choices, strict=True):
        if not chosen:
            session.messages.warn(
                f"the rows of size {size_name(size)} pass {byte_size(CIFAR_BY_DEFAULT_UP_TO)}, so no CIFAR batches "
                "are written; pass --format npy,cifar to have them"
            )
    return choices


def _stage(
    session: Session, merger: Merger, order: Array, recipe: Recipe, decoders: build.Build, number: int, cifar: bool
) -> tuple[Path, Manifest]:
    """Write the dataset of one size into the staging folder."""
    space, listing, shape, name = session.space, merger.listing, recipe.shapes[number], dataset_name(recipe, number)
    rows = ShardRows(space.scratch, rows_kind(number), shape, session.spare_memory())
    rows.compact(order)
    with FileSet(space.staged / name) as files:
        done = number * len(listing)
        for count in merger.write(files, rows, number, shape, cifar):
            done += count
            session.advance("merge", done, len(listing) * len(recipe.sizes))
        manifest = Manifest(
            recipe=recipe,
            size=recipe.sizes[number],
            decoders=decoders,
            sources=listing.sources,
            classes=listing.classes,
            splits=merger.split_infos(),
            moments=merger.moments(number, shape),
            rejects={},
            files={},
            source_has_splits=bool((listing.entries["split"] >= 0).all()),
        )
        report = rejects.reject_rows(listing.keys, merger.outcomes, merger.placement.copies)
        manifest = describe(
            files, manifest, report, listing.annotations.fault_rows(listing.keys) if listing.annotations else ()
        )
    for warning in batch_cautions(manifest):
        session.messages.warn(warning)
    return space.out / name, manifest
