"""Writing the README inside a dataset, for someone who has never heard of pixmill."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from pixmill.base.display import printable
from pixmill.store.manifest import Manifest
from pixmill.targets import columns

_MAX_CLASSES = 1000


class _StorageText(NamedTuple):
    """The parts of the README that depend on how rows are stored."""

    title: str
    form: str
    files: str
    loading: str


_PACKED = _StorageText(
    "packed",
    "Each image is an encoded file at its own size, which may have an EXIF orientation to apply.",
    "| `<split>/images.bin`, `offsets.npy` | the files end to end, and where each begins |\n"
    "| `<split>/index.bin`, `index_offsets.npy` | lets pixmill jump into a JPEG; other programs need neither |",
    'files, starts = np.memmap("{split}/images.bin", mode="r"), np.load("{split}/offsets.npy")\n'
    "first_file = files[starts[0] : starts[1]].tobytes()  # For PIL.Image.open(io.BytesIO(first_file)).",
)


def dataset_readme(manifest: Manifest) -> str:
    channels, height, width = manifest.shape
    order = "grey" if channels == 1 else "in RGB order"
    order = "in the order of the files' bands" if manifest.recipe.bands else order
    told = _StorageText(
        f"{width}x{height}",
        f"Images are {manifest.recipe.dtype} of shape (N, {channels}, {height}, {width}): channels first, {order}.",
        "| `<split>/images.npy` | the images |",
        'images = np.load("{split}/images.npy", mmap_mode="r")',
    )
    told = told if manifest.row_shape else _PACKED
    if manifest.recipe.deep and not manifest.row_shape:
        told = told._replace(loading=told.loading.replace("PIL.Image.open", "tifffile.imread or PIL.Image.open"))
    first = next(iter(manifest.splits))
    batches = [name for name in manifest.files if name.startswith("cifar/") and not name.endswith(".meta")]
    sizes = ", ".join(f"{name} {info.rows:,}" for name, info in manifest.splits.items())
    settings = {**manifest.recipe.to_json(), "decoders": manifest.decoders}
    settings = {
        name: value for name, value in settings.items() if name not in ("classes", "reading", "mask_legend", "fields")
    }
    recipe = "\n".join(f"    {name}: {json.dumps(value)}" for name, value in settings.items())
    targets = manifest.kind.readme.replace("{split}", first) + columns.README * bool(manifest.columns)
    targets += _fields_section(manifest, first)
    return f"""# Image dataset, {told.title}

Written by pixmill {manifest.pixmill_version}. Rows: {sizes}.

{told.form}
{_statistics(manifest)}

## Files

| path | content |
|---|---|
{told.files}
| `<split>/labels.npy` | int64 class ids; -1 where an image has no label |
| `<split>/keys.npy`, `key_offsets.npy` | each row's source path: UTF-8 bytes, and where each path begins |
| `<split>/details.npy` | each row's source, original size, group, digests and `flags` (2 marks a placeholder) |
| `label_map.json` | class name to id |
| `rejects.csv` | the images that were left out, and why |
| `manifest.json` | all of this for programs |
| `SHA256SUMS` | for `sha256sum -c SHA256SUMS` |
| `preview.png` | samples of each class |

## Loading without pixmill

```python
import numpy as np

{told.loading.replace("{split}", first)}
labels = np.load("{first}/labels.npy")
keys, offsets = np.load("{first}/keys.npy"), np.load("{first}/key_offsets.npy")
first_key = keys[offsets[0] : offsets[1]].tobytes().decode(errors="surrogateescape")
```
{_cifar_section(manifest, batches)}{targets}
## Classes

{_labels_note(manifest)}{_class_table(manifest)}

## Recipe

{recipe}
"""


def _fields_section(manifest: Manifest, split: str) -> str:
    """Describe each further field in the words of its kind, with the names that its files have."""
    sections = []
    for name in manifest.fields:
        kind = manifest.kinds[name]
        text = kind.readme.partition("\n\n")[2] or "`<split>/labels.npy` holds its int64 class ids, or -1.\n"
        text = re.sub(r"(?<=[/`])(?=\w+\.(?:npy|bin))", f"{name}.", text).replace("{split}", split)
        told = f"It holds {kind.plural}. `manifest.json` has its classes and their counts under `fields`."
        sections.append(f"\n## The field {name}\n\n{told}\n\n{text}")
    return "".join(sections)


def _statistics(manifest: Manifest) -> str:
    mean, std = manifest.moments.mean, manifest.moments.std
    if mean is None or std is None:
        return "There is no train split, and so no mean or standard deviation."
    means, stds = (", ".join(f"{value:.6f}" for value in values) for values in (mean, std))
    origin = "from the training set that this one was made to be like" if manifest.like else "from train alone"
    scale = "On a 0-1 scale" if manifest.moments.unit == 255 else "In the stored values"
    scale += " and without missing ones" * any(manifest.moments.missing)
    return f"{scale}, {origin}, the mean is ({means}) and the standard deviation ({stds})."


def _cifar_section(manifest: Manifest, batches: Sequence[str]) -> str:
    if not batches:
        return ""
    return f"""
`cifar/` holds the same rows as CIFAR-10 batches:

```python
import pickle

with open("{min(batches)}", "rb") as file:
    batch = pickle.load(file, encoding="bytes")
batch_images = batch[b"data"].reshape(-1, {", ".join(map(str, manifest.shape))})
batch_labels = batch[b"labels"]
```
"""


def _labels_note(manifest: Manifest) -> str:
    kind = manifest.kind
    if kind.is_the_label or not manifest.classes:
        return ""
    return f"These are the classes of the {kind.plural}. An image's label is the rarest that it shows, or -1.\n\n"


def _class_table(manifest: Manifest) -> str:
    if not manifest.classes:
        return "The images have no labels." if manifest.kind.label_serves else "There are none."
    lines = [f"| id | name | {' | '.join(manifest.splits)} |", "|---" * (2 + len(manifest.splits)) + "|"]
    for number, name in enumerate(manifest.classes[:_MAX_CLASSES]):
        counts = " | ".join(str(tally[number]) for tally in manifest.tallies.values())
        plain = re.sub(r"[\\`*\[\]<>|&!~$]", r"\\\g<0>", printable(name))
        lines.append(f"| {number} | {plain} | {counts} |")
    if len(manifest.classes) > _MAX_CLASSES:
        lines += ["", "`label_map.json` names the rest."]
    return "\n".join(lines)
