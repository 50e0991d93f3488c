"""The audit's pass-or-fail checks, which catch the most common data bugs."""

from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Floats, Ints
from pixmill.base.deep import Deep
from pixmill.base.display import counted, examples, quoted
from pixmill.base.groups import mixed_groups
from pixmill.imaging.deep.values import deep_sums
from pixmill.review.rows import AllRows
from pixmill.review.survey import Survey
from pixmill.settings.recipe import SPLITS
from pixmill.store import npy
from pixmill.store.digests import CHECKSUM
from pixmill.store.files import file_checksum
from pixmill.store.manifest import Moments
from pixmill.store.split import images_name
from pixmill.store.verify import Verdict

_LEAST_SPAN = 32
_SAMPLE = 200


@dataclass(frozen=True)
class Check:
    """The result of one check."""

    name: str
    passed: bool | None
    """None where it does not apply."""
    detail: str


def run_checks(rows: AllRows, seen: Survey, verdict: Verdict | None, leaks: int) -> tuple[Check, ...]:
    """Run every check. `verdict` is the result of `verify`, or None for files that carry no checksums."""
    results = {
        "shapes": _shapes(rows),
        "value range": (None, "deep pixels have no fixed range") if rows.deep else _value_range(seen),
        "channel order": _channel_order(rows, seen),
        "label alignment": _alignment(rows, seen),
        "label range": _label_range(rows),
        "statistics": _statistics(rows, seen),
        "checksums": _checksums(verdict),
        "leakage": _leakage(rows, leaks),
    }
    return tuple(Check(name, *result) for name, result in results.items())


Outcome = tuple[bool | None, str]


def moments_of(histograms: Ints) -> Moments:
    """Return the pixel statistics that follow from (channel, level) counts."""
    counts, levels = histograms.astype(object), np.arange(256).astype(object)
    return Moments(int(counts[0].sum()), tuple(counts @ levels), tuple(counts @ levels**2))


def _shapes(rows: AllRows) -> Outcome:
    for part in rows.parts if rows.manifest.files else ():
        for name in sorted({images_name(part.split), f"{part.split}/labels.npy"} & rows.manifest.files.keys()):
            with (rows.path / name).open("rb") as file:
                length = npy.read_header(file)[1][0]
            if length != len(part):
                return False, f"np.load gives {name} {counted(length, 'row')}, and the manifest says {len(part):,}"
    if not rows.manifest.row_shape:
        return True, "packed, " + ", ".join(f"{part.split} {counted(len(part), 'image')}" for part in rows.parts)
    return True, f"{rows.manifest.recipe.dtype}, " + ", ".join(
        f"{part.split} {part.images.shape}" for part in rows.parts
    )


def _value_range(seen: Survey) -> Outcome:
    used = {SPLITS[split]: np.flatnonzero(counts.sum(axis=0)) for split, counts in enumerate(seen.histograms)}
    used = {name: levels for name, levels in used.items() if len(levels)}
    for name, levels in used.items():
        if levels[-1] - levels[0] < _LEAST_SPAN:
            cause = "were they scaled to 0-1, or do they need --bit-depth?"
            return False, f"{name} has only the levels {levels[0]} to {levels[-1]} of 0 to 255; {cause}"
    return True, ", ".join(f"{name} {levels[0]} to {levels[-1]}" for name, levels in used.items())


def _channel_order(rows: AllRows, seen: Survey) -> Outcome:
    """Check for HWC pixels that are stored as CHW, and for splits that disagree on RGB and BGR.

    Pixels do not say which channel is red, so only these two mistakes can be seen.
    """
    if rows.deep:
        return None, "deep pixels keep the files' bands; the other checks see an 8-bit view of the first three"
    if rows.manifest.shape[0] != 3:
        return None, "the images are grey"
    real = np.flatnonzero(rows.counted)
    sample, steps = real[:: len(real) // _SAMPLE + 1], np.zeros(2)
    for piece in rows.pieces(len(sample)):
        levels = rows.images(sample[piece]).astype(np.int16).reshape(-1)
        steps += [np.abs(levels[lag:] - levels[:-lag]).sum() for lag in (1, 3)]
    if steps[1] < 0.8 * steps[0]:
        return False, "every third sample is more alike than neighbours are, as when HWC pixels are read as CHW"
    warmth = {
        SPLITS[split]: seen.traits["warmth"][real][rows.splits[real] == split] for split in np.unique(rows.splits)
    }
    leanings = {name: _leaning(values) for name, values in warmth.items()}
    red, blue = ([name for name, leaning in leanings.items() if leaning == side] for side in (1, -1))
    if red and blue:
        return False, f"{red[0]} leans to red and {blue[0]} to blue; one of them may have been saved as BGR"
    if blue:
        return True, "channels first; blue outweighs red, which is rare in photos, so see that the samples are not BGR"
    return True, "channels first, and the splits agree on red and blue"


def _leaning(warmth: Floats) -> int:
    """Return 1 if the images are significantly more red than blue, -1 for the opposite, and otherwise 0."""
    if len(warmth) < 20:
        return 0
    mean, error = float(warmth.mean(dtype=np.float64)), float(warmth.std()) / len(warmth) ** 0.5
    return int(np.sign(mean)) if abs(mean) > max(3.0, 4 * error) else 0


def _alignment(rows: AllRows, seen: Survey) -> Outcome:
    if not rows.manifest.files:
        return None, "CIFAR files do not record which image a label was given to"
    moved = np.flatnonzero((rows.detail("pixels") != seen.digests)[:, CHECKSUM] & rows.counted)
    if len(moved):
        names = examples(rows.keys[moved[:3]], len(moved))
        return False, f"the pixels are not those that were stored with the key and the label of {names}"
    endings = tuple(f"/{stem}.npy" for stem in ("labels", *rows.targets.arrays()))
    for name, recorded in rows.manifest.files.items():
        if name.endswith(endings) and recorded != file_checksum(rows.path / name):
            return False, f"{name} has changed since it was written"
    return True, "every row has the pixels and the label that were stored with its key"


def _label_range(rows: AllRows) -> Outcome:
    classes = len(rows.manifest.classes)
    for part in rows.parts:
        if len(wrong := np.flatnonzero((part.labels < -1) | (part.labels >= classes))):
            return (
                False,
                f"{quoted(part.keys[wrong[0]])} has the label {part.labels[wrong[0]]}, outside -1 to {classes - 1}",
            )
        for _, problem in part.stored_targets().problems(classes):
            return False, f"{part.split} {problem}"
    if not classes:
        return None, "the images have no labels"
    members, labels = rows.memberships()
    trained = labels[rows.splits[members] == 0]
    unseen = np.setdiff1d(labels[labels >= 0], trained) if len(trained) else ()
    if len(unseen):
        return False, f"train has no image of {examples(map(rows.class_name, unseen), len(unseen))}"
    if rows.manifest.box_counts:
        return True, f"0 to {classes - 1}, and every {rows.kind.noun} lies in its image"
    return True, f"0 to {classes - 1}" + ", and -1 for no label" * bool((labels < 0).any())


def _statistics(rows: AllRows, seen: Survey) -> Outcome:
    stored, found = rows.manifest.moments, moments_of(seen.histograms[0])
    if rows.manifest.like:
        return None, f"they are those of {quoted(rows.manifest.like)}, by --like: {_format_moments(stored)}"
    if not stored.count and not found.count:
        return None, "there is no train split, and so no mean or std"
    if rows.deep:
        return _deep_statistics(rows, rows.deep)
    if stored != found and (rows.manifest.row_shape or not _are_close(stored, found)):
        return False, f"the manifest has {_format_moments(stored)}, and train has {_format_moments(found)}"
    return True, f"from train alone: {_format_moments(stored)}"


def _deep_statistics(rows: AllRows, deep: Deep) -> Outcome:
    manifest, train = rows.manifest, np.flatnonzero(rows.counted & (rows.splits == 0))
    if not manifest.row_shape:
        return None, f"those of a pack of deep pixels are not measured again: {_format_moments(manifest.moments)}"
    pieces = (deep_sums(rows.stored(train[piece]), deep).sum(axis=1) for piece in rows.pieces(len(train)))
    stored, found = (
        manifest.moments,
        Moments.of(manifest.size, manifest.recipe, len(train), sum(pieces, np.zeros((3, 1)))),
    )
    spread = 1e-6 * np.hypot(stored.mean or 0, stored.std or 0)
    if (
        found.mean
        and found.std
        and np.allclose([found.mean, found.std], [stored.mean or 0, stored.std or 0], 0, spread)
    ):
        return True, f"from train alone: {_format_moments(stored)}"
    return False, f"the manifest has {_format_moments(stored)}, and train has {_format_moments(found)}"


def _are_close(stored: Moments, found: Moments) -> bool:
    """Return whether a pack's stored statistics agree with the measured ones.

    The stored ones are estimates for full-size images, and shrinking those for the audit lowers their std.
    """
    if not (stored.mean and stored.std and found.mean and found.std) or stored.count != found.count:
        return False
    return np.allclose(stored.mean, found.mean, 0, 0.01) and bool((np.subtract(found.std, stored.std) < 0.02).all())


def _format_moments(moments: Moments) -> str:
    mean, std = (" ".join(f"{value:.4f}" for value in values or ()) or "none" for values in (moments.mean, moments.std))
    return f"mean {mean}, std {std}"


def _checksums(verdict: Verdict | None) -> Outcome:
    if verdict is None:
        return None, "CIFAR files carry none"
    if verdict.ok:
        return True, f"{counted(verdict.files, 'file')} as written"
    more = len(verdict.problems) - 1
    return False, verdict.problems[0] + f" (and {more:,} more; run `pixmill verify`)" * (more > 0)


def _leakage(rows: AllRows, leaks: int) -> Outcome:
    if len(rows.parts) < 2:
        return None, "there is only one split"
    problems = [f"{counted(leaks, 'image has', 'images have')} a duplicate in another split"] * (leaks > 0)
    parted = mixed_groups(rows.detail("named_group"), rows.splits)
    if parted.size:
        first, second = (quoted(rows.keys[row]) for row in parted[:, 0])
        problems.append(
            f"{counted(parted.shape[1], 'group lies', 'groups lie')} in two splits, as {first} and {second} do"
        )
    return not problems, "; ".join(problems) or "no duplicate or group crosses a split"
