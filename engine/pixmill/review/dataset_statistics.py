"""Computes a dataset's statistics: classes, pixel levels, original sizes, rejects and boxes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import spread
from pixmill.review.rows import AllRows
from pixmill.review.survey import Survey
from pixmill.settings.recipe import SPLITS
from pixmill.targets.fields import Field

_COMMON_SIZES = 5
_BARS = 24


def dataset_statistics(rows: AllRows, seen: Survey) -> dict[str, Any]:
    """Return the dataset's statistics as JSON values. Placeholders are not counted."""
    classes = len(rows.manifest.classes)
    splits = {part.split: rows.counted & (rows.splits == SPLITS.index(part.split)) for part in rows.parts}
    counts = {name: np.bincount(rows.labels[own] + 1, minlength=classes + 1) for name, own in splits.items()}
    class_counts = {name: tally[1:].tolist() for name, tally in counts.items()}
    tallies: Any = None if rows.kind.is_the_label else _count_targets(rows, splits)
    trained = np.array(next(iter((tallies or class_counts).values())), np.int64)
    facts = replace(rows.manifest, target_counts=rows.manifest.target_counts and tallies).target_facts()
    for name in rows.manifest.fields:
        facts["fields"][name] |= _measures(rows, name, splits)
    return {
        "shape": rows.manifest.row_shape and list(rows.manifest.shape),
        "splits": {name: int(own.sum()) for name, own in splits.items()},
        "classes": list(rows.manifest.classes),
        "class_counts": class_counts,
        "box_counts": rows.manifest.box_counts and tallies,
        **facts,
        "unlabelled": {name: int((own & (rows.class_hashes == 0)).sum()) for name, own in splits.items()},
        **_balance(trained * rows.kind.balances),
        "histograms": {name: seen.histograms[SPLITS.index(name)].tolist() for name in splits},
        "original_sizes": _sizes(rows),
        "boxes": None,
        **_measures(rows, next(iter(rows.fields)), splits),
        "rejects": dict(rows.manifest.rejects),
    }


def _balance(counts: Ints) -> dict[str, Any]:
    """Return the class imbalance and the class weights.

    The weights make all non-empty classes count equally, and average 1 over the samples.
    """
    present = counts[counts > 0]
    weights = np.where(counts > 0, counts.sum() / max(len(present), 1) / np.maximum(counts, 1), 0)
    return {
        "imbalance": float(present.max() / present.min()) if len(present) else None,
        "class_weights": weights.tolist(),
    }


def _measures(rows: AllRows, name: str, splits: dict[str, Mask]) -> dict[str, Any]:
    """Return the statistics of one field's annotations and pixels."""
    field = rows.fields[name]
    measures: dict[str, Any] = field.targets.measure(rows.counted, rows.sizes) | _charts(rows, field)

    def decoded(own: Mask) -> Iterator[NDArray[Any]]:
        return (each for row in np.flatnonzero(own).tolist() if (each := rows.pixels(name, row)) is not None)

    if field.raster:
        measures |= field.raster.measure({split: decoded(own) for split, own in splits.items()}, len(field.classes))
    return measures


def _charts(rows: AllRows, field: Field) -> dict[str, Any]:
    """Return histograms of a field's values. Small whole numbers get a bar each."""
    charts, targets = {}, field.targets
    if not field.kind.label_serves and not rows.counted.all():
        targets = targets.take(rows.counted)
    for title, values in targets.histograms(field.classes).items():
        if len(values := values[np.isfinite(values)].astype(np.float64)):
            least, most = values.min(), values.max()
            are_few = most - least < 2 * _BARS and (values % 1 == 0).all() and abs(least) < 2**50
            edges = least - 0.5 + np.arange(most - least + 2) if are_few else np.linspace(least, most, _BARS + 1)
            charts[title] = {**spread(values), "counts": np.histogram(values, edges)[0].tolist()}
    return {"target_histograms": charts} if charts else {}


def _sizes(rows: AllRows) -> dict[str, Any] | None:
    widths, heights = (rows.detail(side)[rows.original].astype(np.int64) for side in ("width", "height"))
    if not len(widths):
        return None
    sizes, counts = np.unique(widths << 32 | heights, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_COMMON_SIZES]
    across, down = rows.manifest.size
    smaller = np.logical_and if rows.manifest.recipe.fit == "letterbox" else np.logical_or
    return {
        "width": spread(widths),
        "height": spread(heights),
        "aspect": spread(widths / np.maximum(heights, 1)),
        "common": {f"{sizes[place] >> 32}x{sizes[place] & 0xFFFFFFFF}": int(counts[place]) for place in common},
        "enlarged": int(smaller(widths < across, heights < down).sum()) if rows.manifest.row_shape else 0,
    }


def _count_targets(rows: AllRows, splits: Iterable[str]) -> dict[str, list[int]]:
    """Count each split's targets by class."""
    (members, labels), classes = rows.memberships(), len(rows.manifest.classes)
    chosen = {name: labels[(rows.splits[members] == SPLITS.index(name)) & (labels >= 0)] for name in splits}
    return {name: np.bincount(own, minlength=classes).tolist() for name, own in chosen.items()}
