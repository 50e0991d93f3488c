"""Assigns classes to the masks' values, once all sources are joined."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.display import counted, examples, quoted
from pixmill.base.errors import SourceError
from pixmill.base.hashing import draw, mix
from pixmill.base.ragged import Ragged
from pixmill.imaging.masks.legend import IGNORE_NAME, IGNORED, Legend, name_value
from pixmill.sources.listing import Listing
from pixmill.sources.masks.class_lists import ClassList, agreed
from pixmill.sources.masks.pixel_values import Values, decide
from pixmill.sources.masks.stated import StatedMasks
from pixmill.sources.masks.survey import survey
from pixmill.sources.request import Request
from pixmill.targets.fields import first_of, with_first
from pixmill.targets.masks import distinct_classes
from pixmill.targets.protocol import rarest_classes

BACKGROUND = "background"
MOST_CLASSES = 0xFFFF


def conclude_masks(listing: Listing, request: Request) -> Listing:
    stated, recipe, report = first_of(listing.targets), request.recipe, request.report
    assert isinstance(stated, StatedMasks)
    if stated.are_drawn:
        classes, stated = _by_names(listing.classes, stated, request.known_classes)
    else:
        classes, stated = _by_values(stated, request)
    if recipe.classes is not None:
        classes, stated = _chosen(classes, stated, request)
    if len(classes) > MOST_CLASSES:
        raise SourceError(f"the masks have {len(classes):,} classes, and a dataset holds {MOST_CLASSES:,}")
    shown = stated.shown_classes(listing.labels)
    if len(np.unique(shown.values)) < 2 and not request.known_classes:
        report.warnings.append("the masks show only one class; check preview.png")
    if recipe.ignore_id is not None and recipe.ignore_id < len(classes):
        report.notes.append(f"the class {quoted(classes[recipe.ignore_id])} has the ignore id, so padding is that too")
    targets = with_first(listing.targets, stated)
    return replace(listing, classes=classes, class_order="own", targets=targets, labels=rarest_classes(shown))


def _background_in(names: Collection[str]) -> str | None:
    return next((name for name in names if name.strip("_").lower() == BACKGROUND), None)


def _by_names(names: Sequence[str], stated: StatedMasks, known: Collection[str]) -> tuple[tuple[str, ...], StatedMasks]:
    """Assign classes to drawn shapes by their names. Pixels that no shape covers are the first class."""
    own = [name for name in names if _background_in([name])]
    background = _background_in(known) or next(iter(own), BACKGROUND)
    others = [name for name in names if name not in own]
    values = (0, *map(name_value, (*own, *others)))
    legend = Legend(values, (*[0] * (1 + len(own)), *range(1, len(others) + 1)))
    return (background, *others), replace(stated, legend=legend)


def _by_values(stated: StatedMasks, request: Request) -> tuple[tuple[str, ...], StatedMasks]:
    recipe, files = request.recipe, stated.files
    recipe = replace(recipe, mask_values=stated.form) if recipe.mask_values == "auto" else recipe
    listed = agreed([*stated.lists])
    if by_id := request.rules.label_map:
        listed = ClassList("--label-map", tuple(by_id.values()), tuple(by_id))
    elif not listed and recipe.classes and not recipe.mask_legend:
        listed = ClassList("--classes", recipe.classes)
    if listed and listed.values and stated.ignored:
        listed = listed._replace(
            names=listed.names + (IGNORE_NAME,) * len(stated.ignored), values=listed.values + stated.ignored
        )
    known = [*((listed and listed.values) or ()), *dict(recipe.mask_legend[1] if recipe.mask_legend else ())]
    found = survey(files, recipe.max_pixels, None if recipe.mask_values == "colours" else known)
    if not len(found.found.values):
        raise SourceError(f"no mask can be read, such as {quoted(max(files.keys))}; fix them, or pass --task class")
    values = Values(found, files.keys, recipe.mask_values == "colours")
    meaning = decide(values, listed, recipe, request.report)
    names = {
        value: None if name == IGNORE_NAME or value in stated.ignored else name for value, name in meaning.names.items()
    }
    numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, names.values())))}
    ids = tuple(IGNORED if name is None else numbers[name] for name in names.values())
    legend = Legend(tuple(names), ids, values.by_index, values.bit, meaning.tolerance)
    if meaning.form == "binary":
        legend = replace(legend, bit=max(names))

    each = Ragged(np.where(found.are("1"), np.sign(values.each) * legend.bit, values.each), found.found.offsets)
    hashes = np.array([*map(name_value, numbers), 0], np.uint64)[legend.ids_of(each.values)]
    meanings = np.zeros(len(files), np.uint64)
    np.add.at(meanings, each.owners, mix(draw(found.found.values["index"], "value") ^ hashes))
    record = meaning.form, tuple(names.items())
    if meaning.tolerance:  # Noise has many values, and only their classes matter from here on.
        each = _one_value_per_class(each, legend)
    settled = replace(stated, values=each, digests=found.digests ^ meanings, legend=legend, record=record)
    return tuple(numbers), replace(settled, checksums=found.checksums)


def _one_value_per_class(values: Ragged[np.int64], legend: Legend) -> Ragged[np.int64]:
    ids = distinct_classes(Ragged(legend.ids_of(values.values).astype(np.int64), values.offsets))
    by_id = dict(zip(legend.ids, legend.values, strict=True))
    return Ragged(np.array([by_id.get(number, 0) for number in range(max(by_id) + 1)])[ids.values], ids.offsets)


def _chosen(classes: tuple[str, ...], stated: StatedMasks, request: Request) -> tuple[tuple[str, ...], StatedMasks]:
    """Keep the classes of `--classes`, after the source's background if that list has none."""
    wanted, background = request.recipe.classes or (), _background_in(classes)
    if background and not _background_in(wanted):
        wanted = (background, *wanted)
    if not set(wanted) & set(classes) - {background} and not request.known_classes:
        raise SourceError(f"--classes names none of the masks' classes: {examples(classes, len(classes), 10)}")
    numbers, rest = {name: number for number, name in enumerate(wanted)}, _background_in(wanted)
    shown = np.unique(stated.shown_classes(np.zeros(0, np.int64)).values)
    if lost := [classes[label] for label in shown if classes[label] not in (*numbers, background)]:
        told = f"{counted(len(lost), 'class', 'classes')} not in --classes ({examples(lost, len(lost))})"
        request.report.warnings.append(f"the pixels of {told} are {'background' if rest else 'ignored'}")
    return wanted, stated.renumbered(
        np.array([numbers.get(name, numbers.get(rest or "", IGNORED)) for name in classes])
    )
