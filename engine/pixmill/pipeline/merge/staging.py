"""Writes the dataset of one size into a transaction's staging folder."""

from collections.abc import Sequence
from pathlib import Path

from pixmill.pipeline.progress import Progress
from pixmill.store.batches import batch_warnings
from pixmill.store.manifest import Manifest, dataset_name
from pixmill.store.preview import preview_png
from pixmill.store.streaming import RowSource
from pixmill.store.transaction import Transaction
from pixmill.store.unchanged_splits import Unmoved
from pixmill.store.writer import Contents, write_dataset


def stage_dataset(
    transaction: Transaction,
    template: Manifest,
    contents: Contents,
    sources: Sequence[RowSource],
    progress: Progress,
    *,
    cifar: bool,
    in_place: bool = False,
    unmoved: Unmoved | None = None,
) -> tuple[Path, Manifest]:
    """Write one dataset into the transaction, and return the folder that it will have and its manifest."""
    sizes, name = template.recipe.sizes, dataset_name(template.recipe, template.size)
    rows = int((contents.splits >= 0).sum())
    manifest = write_dataset(
        transaction.staged / name,
        template,
        contents,
        sources,
        cifar=cifar,
        draw=preview_png,
        advanced=lambda done: progress.advance("merge", sizes.index(template.size) * rows + done, len(sizes) * rows),
        grows=transaction.out / name if in_place else None,
        unmoved=unmoved,
    )
    for warning in batch_warnings(manifest):
        progress.warn(warning)
    return transaction.out / name, manifest
