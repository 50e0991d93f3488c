"""The summary that a conversion or an append returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pixmill.base.addresses import as_typed
from pixmill.store.manifest import Manifest


@dataclass(frozen=True)
class Appended:
    """What an append added, and what else it found, whether or not `sync` and `prune` applied it."""

    added: int
    changed: int
    moved: int
    vanished: int
    before: dict[Path, Manifest] = field(repr=False)


@dataclass(frozen=True)
class Summary:
    """What `convert` and `append` return."""

    out: Path
    datasets: dict[Path, Manifest]
    """One for each size. They hold the same images in the same places."""
    decoded: int
    """The images that this run decoded, which leaves out those that an interrupted run had finished."""
    ignored: dict[str, int]
    missing: int
    """The rows of a label table that have no file."""
    warnings: tuple[str, ...]
    seconds: float
    peak_memory: int
    workers: int
    written: bool
    """False where the dataset was up to date."""
    appended: Appended | None = None
    stages: dict[str, float] = field(default_factory=dict)
    """The seconds of each stage that ran, in their order."""

    @property
    def manifest(self) -> Manifest:
        return next(iter(self.datasets.values()))

    @property
    def classes(self) -> list[str]:
        return list(self.manifest.classes)

    @property
    def splits(self) -> dict[str, int]:
        return {name: info.rows for name, info in self.manifest.splits.items()}

    @property
    def kept(self) -> int:
        return sum(info.rows - info.placeholders for info in self.manifest.splits.values())

    @property
    def rejected(self) -> int:
        return sum(self.manifest.rejects.values())

    def to_json(self) -> dict[str, Any]:
        facts = describe_datasets(self.datasets)
        if appended := self.appended:
            facts |= {name: getattr(appended, name) for name in ("added", "changed", "moved", "vanished")}
            for dataset, old in zip(facts["datasets"], appended.before.values(), strict=True):
                dataset |= {"old_mean": old.moments.mean, "old_std": old.moments.std}
        return {
            "out": as_typed(str(self.out)),
            **facts,
            "written": self.written,
            "decoded": self.decoded,
            "ignored": self.ignored,
            "missing": self.missing,
            "warnings": self.warnings,
            "seconds": round(self.seconds, 3),
            "stages": {name: round(seconds, 3) for name, seconds in self.stages.items()},
            "peak_memory": self.peak_memory,
            "workers": self.workers,
        }

    def __repr__(self) -> str:
        added = f", {self.appended.added} added" if self.appended else ""
        return f"<pixmill.Summary {as_typed(str(self.out))!r}: {self.splits}{added}, {self.rejected} rejected>"


def describe_datasets(datasets: dict[Path, Manifest]) -> dict[str, Any]:
    """Return the facts about datasets that `convert` and `info` both report, as JSON values."""
    first = next(iter(datasets.values()))
    counts = {name: info.class_counts for name, info in first.splits.items()}
    totals = [total for total in map(sum, zip(*first.tallies.values(), strict=True)) if total]
    return {
        "kept": sum(info.rows - info.placeholders for info in first.splits.values()),
        "splits": {name: info.rows for name, info in first.splits.items()},
        "classes": first.classes,
        "class_counts": counts,
        "box_counts": first.box_counts,
        **first.target_facts(),
        "unlabelled": {name: info.unlabelled for name, info in first.splits.items()},
        "placeholders": {name: info.placeholders for name, info in first.splits.items()},
        "imbalance": max(totals) / min(totals) if totals and first.kind.balances else None,
        "rejected": sum(first.rejects.values()),
        "rejects": first.rejects,
        "decoders": first.decoders,
        "recipe": first.to_json()["recipe"],
        "datasets": [
            {
                "path": as_typed(str(path)),
                "shape": manifest.row_shape,
                **({"deep": str(manifest.recipe.deep)} if manifest.recipe.deep else {}),
                "mean": manifest.moments.mean,
                "std": manifest.moments.std,
                "bytes": sum(checksum.size for checksum in manifest.files.values()),
                "cifar": manifest.has_cifar,
            }
            for path, manifest in datasets.items()
        ],
    }
