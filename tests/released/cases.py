"""What is done with a release to record it, and again with today's code to compare. It uses the public names alone.

A case whose name begins with `v2_` needs format 2.
"""

import hashlib
import shutil

import numpy as np

import pixmill

RELEASES = {"aba0bc1": 1, "e4a5e6a": 2, "b30b736": 2}
"""The newest format of each."""

# Nearest picks samples and computes none, so no build of a decoder can give other pixels.
EXACT = {"exact": True, "filter": "nearest", "workers": 1}
SPLIT = "train=0.6,val=0.2,test=0.2"
EFFECTS = {"crop_padding": 2, "flip": 0.5, "vertical_flip": 0.25, "cutout": 3}


def known_to(release, names):
    return [name for name in names if RELEASES[release] > 1 or not name.startswith("v2_")]


def _converted(source, **settings):
    return lambda sources, out: pixmill.convert(sources / source, out, **{"size": 8, **EXACT, **settings})


def _packed(source, **settings):
    return _converted(source, size=None, filter="lanczos", pack=True, **settings)


def _appended(sources, out):
    _converted("photos")(sources, out)
    return pixmill.append(sources / "more", out, new_classes=True, workers=1)


def _augmented(sources, out):
    plain = _converted("photos")(sources, out.with_name("plain")).out
    made = pixmill.augment(plain, out, copies=1, balance=True, seed=3, augment=pixmill.Augment(**EFFECTS))
    shutil.rmtree(plain)
    return made


def _excluded(sources, out):
    return _converted("flawed", exclude=sources / "exclude.txt", dedupe=True, format="npy")(sources, out)


def _edited(sources, out):
    _converted("photos", split=SPLIT, srgb=True)(sources, out)
    return pixmill.edit(out, labels={"cat/0-0.png": "dog"}, rename={"cat": "lynx"}, drop_keys=["dog/2-12.png"])


DATASETS = {
    "classes": _converted("photos", split=SPLIT, seed=7),
    "grouped": _converted("photos", gray=True, fit="crop", group_by=r"/(\d)"),
    "boxes": _converted("scenes", size=16),
    "crops": _converted("scenes", crops=True),
    "appended": _appended,
    "augmented": _augmented,
    "sizes": _converted("photos", size=[4, "8x6"], fit="letterbox"),
    "excluded": _excluded,
    "kept_rejects": _converted("flawed", keep_rejects=True, shuffle=False, split="train"),
    "v2_tags": _converted("table", task="multilabel", label_column="tags", keep_column=["mass", "note"]),
    "v2_values": _converted("table", task="values", label_column=["mass", "legs"]),
    "v2_captions": _converted("table", task="captions", label_column="note"),
    "v2_masks": _converted("streets"),
    "v2_wide_masks": _converted("streets", ignore_id=1000, fit="crop"),
    "v2_pack": _packed("flawed", keep_rejects=True),
    "v2_pack_of_boxes": _packed("scenes"),
    "v2_pack_of_masks": _packed("streets"),
    "v2_edited": _edited,
}
"""Each writes a dataset to `out`, from the folder of sources."""

ADDITIONS = {
    **dict.fromkeys((name for name in DATASETS if name != "augmented"), "late"),
    **dict.fromkeys(["boxes", "crops", "v2_pack_of_boxes"], "late_scenes"),
    **dict.fromkeys(["v2_tags", "v2_values", "v2_captions"], "late_table"),
    **dict.fromkeys(["v2_masks", "v2_wide_masks", "v2_pack_of_masks"], "late_streets"),
}
"""The source that is appended to each."""


def digest(*values):
    """Of arrays, tensors and plain values, with their types and shapes."""
    hasher = hashlib.sha256()
    for array in map(np.asarray, values):
        hasher.update(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return hasher.hexdigest()[:16]


def _other_targets(ds):
    found = {}
    if hasattr(ds, "targets"):
        found["targets"] = [digest(ds.targets), *ds.target_names]
    if hasattr(ds, "captions"):
        found["captions"] = list(ds.captions)
    if hasattr(ds, "columns"):
        found["columns"] = {name: digest(list(column)) for name, column in ds.columns.items()}
    if hasattr(ds, "ignore_id"):
        found["masks"] = [digest(*map(ds.mask, range(len(ds)))), ds.ignore_id]
    return found


def contents(ds):
    images = [*map(ds.image, range(len(ds))), ds.sizes] if ds.is_packed else [ds.images]
    boxes = [ds.boxes(row) for row in range(len(ds))] if ds.manifest.box_counts else []
    details = [ds.details[name] for name in ("source", "width", "height", "flags", "group", "content", "pixels")]
    return {
        "classes": ds.classes,
        "keys": list(ds.keys),
        "labels": ds.labels.tolist(),
        "mean": [round(value, 9) for value in ds.mean + ds.std],
        "images": digest(*images),
        "details": digest(*details, ds.placeholders),
        "boxes": digest(*boxes),
        **_other_targets(ds),
    }


def all_contents(out):
    """Of each split of each size."""
    return {
        path.parent.relative_to(out).as_posix(): contents(pixmill.open(path.parent.parent, path.parent.name))
        for path in sorted(out.rglob("labels.npy"))
    }


def _loader(name, rows=None, **options):
    def make(root):
        ds = pixmill.open(root / name)
        return pixmill.Loader(ds if rows is None else ds.subset(rows), 3, threads=0, **options)

    return make


def _detection_loader(augment):
    return lambda root: pixmill.DetectionLoader(pixmill.open(root / "boxes"), 2, augment=augment, seed=2, threads=0)


def _cropping():
    return pixmill.Augment(resized_crop=(0.3, 1), flip=0.5)


LOADERS = {
    "plain": _loader("classes"),
    "augmenting": _loader("augmented", seed=5, augment=pixmill.Augment(**EFFECTS), layout="NHWC", with_index=True),
    "balanced": _loader("appended", balance=True, normalize=False, drop_last=True),
    "second_rank": _loader("classes", rank=1, world_size=2),
    "subset": _loader("classes", [9, 1, 4, 7, 2, 0, 11], normalize="unit"),
    "windowed": _loader("augmented", seed=9),
    "in_order": _loader("kept_rejects", shuffle=False, placeholders=True),
    "detection": _detection_loader(None),
    "mosaic": _detection_loader(pixmill.Mosaic()),
    "v2_tags": _loader("v2_tags", seed=1),
    "v2_values": _loader("v2_values", with_index=True),
    "v2_captions": _loader("v2_captions", seed=4),
    "v2_masks": _loader("v2_masks", augment=pixmill.Augment(crop_padding=2, flip=0.5)),
    "v2_weights": _loader("classes", balance=[1, 2, 5], with_index=True),
    "v2_pack": lambda root: _loader("v2_pack", size=6, augment=_cropping(), with_index=True, with_crops=True)(root),
    "v2_pack_of_masks": lambda root: _loader("v2_pack_of_masks", size=6, augment=_cropping(), with_crops=True)(root),
    "v2_pack_of_boxes": lambda root: pixmill.DetectionLoader(pixmill.open(root / "v2_pack_of_boxes"), 2, size=16),
}


def batches(loader):
    """The rest of this epoch, and the next one. A pack's images are resized, which each processor rounds in its way."""
    is_resized = loader.dataset.is_packed
    return [digest(images.shape if is_resized else images, *rest) for _ in range(2) for images, *rest in loader]


VIEWS = {
    "dataset": lambda root: pixmill.open(root / "classes", "val"),
    "subset": lambda root: pixmill.open(root / "classes").subset([5, 0, 3]),
    "fold": lambda root: pixmill.open(root / "augmented").folds(3, seed=1)[1][1],
    "boxes_subset": lambda root: pixmill.open(root / "boxes").subset(slice(1, 4)),
    "one_size": lambda root: pixmill.open(root / "sizes" / "8x6"),
    "cifar": lambda root: pixmill.open(root / "classes" / "cifar"),
    "v2_tags": lambda root: pixmill.open(root / "v2_tags").subset([4, 1, 2]),
    "v2_masks": lambda root: pixmill.open(root / "v2_masks").folds(2)[0][1],
    "v2_pack_of_masks": lambda root: pixmill.open(root / "v2_pack_of_masks").subset([2, 0]),
}
"""Parts of a stored dataset. A saved loader state holds only while these give the same rows."""
