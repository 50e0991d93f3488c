"""What a dataset holds, in numbers: classes, levels, original sizes and rejects."""

from typing import Any

import numpy as np

from pixmill.columns import Array
from pixmill.recipe import SPLITS
from pixmill.review.rows import Rows
from pixmill.review.survey import Survey

_COMMON_SIZES = 5


def take_census(rows: Rows, seen: Survey) -> dict[str, Any]:
    """Plain values, as in the JSON. Placeholders count in nothing."""
    classes = len(rows.manifest.classes)
    splits = {part.split: rows.counted & (rows.splits == SPLITS.index(part.split)) for part in rows.parts}
    counts = {name: np.bincount(rows.labels[own] + 1, minlength=classes + 1) for name, own in splits.items()}
    trained = next(iter(counts.values()))[1:]
    return {
        "shape": list(rows.manifest.shape),
        "splits": {name: int(own.sum()) for name, own in splits.items()},
        "classes": list(rows.manifest.classes),
        "class_counts": {name: tally[1:].tolist() for name, tally in counts.items()},
        "unlabelled": {name: int(tally[0]) for name, tally in counts.items()},
        **balance(trained),
        "histograms": {name: seen.histograms[SPLITS.index(name)].tolist() for name in splits},
        "original_sizes": _sizes(rows),
        "rejects": dict(rows.manifest.rejects),
    }


def balance(counts: Array) -> dict[str, Any]:
    """With the weights, each class that has members counts alike, and the mean over all members is 1."""
    present = counts[counts > 0]
    weights = np.where(counts > 0, counts.sum() / max(len(present), 1) / np.maximum(counts, 1), 0)
    return {
        "imbalance": float(present.max() / present.min()) if len(present) else None,
        "class_weights": weights.tolist(),
    }


def spread(values: Array) -> dict[str, float]:
    levels = np.percentile(values, [0, 5, 50, 95, 100], method="nearest").tolist()
    return dict(zip(("min", "p5", "median", "p95", "max"), levels, strict=True))


def _sizes(rows: Rows) -> dict[str, Any] | None:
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
        "enlarged": int(smaller(widths < across, heights < down).sum()),
    }
