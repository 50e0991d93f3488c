import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

import pixmill
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import Recipe
from pixmill.sources.labels import LabelRules
from pixmill.sources.proposers.containers import propose_arrays
from pixmill.sources.report import ScanReport
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.scan import scan
from store.cifar import made


def recognises(path):
    return propose_arrays(Root(path), Request(Recipe(), LabelRules(), ScanReport()))


def contents(listing):
    """Each key's pixels, read as workers read them: in pickled parcels, and not in order."""
    found = {}
    for start in reversed(range(0, len(listing), 4)):
        parcel = listing.parcel(slice(start, start + 4))
        assert len(pickle.dumps(parcel.locations.containers)) < 1000
        for key, image in zip(parcel.keys, pickle.loads(pickle.dumps(parcel)).read(), strict=True):
            assert image.dtype == np.uint8 and image.flags.c_contiguous and key not in found
            found[key] = image
    return found


@pytest.mark.parametrize("name", ["set", "set.tar.gz", "set.tar"])
def test_cifar_keeps_its_ids_and_splits(tmp_path, name):
    images, labels = made.cifar10(tmp_path / "set")
    # Protocol 2 of Python 3 stores pixels as text, so these cannot be read in place.
    names = [f"img_{row}.png" for row in range(6)]
    made.dump(tmp_path / "set/data_batch_1", {"data": images[:6], "labels": labels[:6], "filenames": names}, 2)
    path = made.archive(tmp_path / "set", tmp_path / name) if "tar" in name else tmp_path / name
    assert recognises(path)
    listing, findings = scan([path], Recipe())
    rows, found = [int(key[4:-4]) for key in listing.keys], contents(listing)
    assert sorted(rows) == list(range(18)) and listing.classes == ("zebra", "ant", "moth")
    assert np.array_equal([found[key] for key in listing.keys], images[rows])
    assert listing.labels.tolist() == labels[rows].tolist()
    assert listing.splits.tolist() == [0 if row < 12 else 2 for row in rows]
    assert findings.ignored.total() == 1


def test_binary_interleaved_and_uneven_rows(tmp_path):
    images, small = made.noise(3), made.noise(1, (3, 2, 5))[0]
    np.column_stack([[0, 1, 0], made.flat(images)]).astype(np.uint8).tofile(tmp_path / "data_batch_1.bin")
    made.dump(tmp_path / "val_batch", {"data": images.transpose(0, 2, 3, 1).copy()})
    made.dump(tmp_path / "test_batch", {"data": [small.ravel(), images[0].ravel()], "image_sizes": [(2, 5), (32, 32)]})
    found = contents(scan([tmp_path], Recipe())[0])
    assert np.array_equal(found["data_batch_1.bin/2"], images[2]) and np.array_equal(found["val_batch/1"], images[1])
    assert np.array_equal(found["test_batch/0"], small) and len(found) == 8


def test_a_dataset_keeps_its_groups_and_loses_its_placeholders(tmp_path):
    images = made.noise(6, (1, 4, 7))
    details = {"group": [7, 7, 8, 9], "flags": [0, 1, 2, 0], "named_group": [0, 0, 0, 5]}
    splits = {"train": (images[:4], [1, 0, 0, -1], [*"abcd"], details), "val": (images[4:], [1, 1], [*"ae"])}
    path = made.dataset(tmp_path / "out", ["z", "a"], splits)
    assert recognises(path)
    listing, findings = scan([path], Recipe())
    assert listing.keys == ["train/0/a", "b", "d", "val/0/a", "e"] and listing.classes == ("z", "a")
    assert np.array_equal(list(listing.read()), images[[0, 1, 3, 4, 5]])
    assert list(zip(listing.labels, listing.splits, listing.groups, strict=True)) == [
        (1, 0, 7), (0, 0, 7), (-1, 0, 5), (1, 1, 0), (1, 1, 0),
    ]  # fmt: skip
    assert findings.ignored == {"placeholder row": 1}


@pytest.mark.parametrize("home", ["", "cats", "a/b/cats"])
def test_images_with_a_stray_file_are_not_arrays(tmp_path, home):
    folder = tmp_path / "photos"
    made.cifar10(folder)
    (folder / "manifest.json").write_text('{"format": "pixmill"}')
    assert recognises(folder)
    (folder / home).mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (4, 4)).save(folder / home / "no-extension", "PNG")
    assert not recognises(folder)
    assert not recognises(made.archive(folder, tmp_path / "photos.tar.gz"))
    assert not recognises(folder / home / "no-extension") and not recognises(tmp_path / "absent")


def test_damage_and_change_are_source_errors(tmp_path):
    made.cifar10(tmp_path / "set")
    listing, _ = scan([tmp_path / "set"], Recipe())
    shutil.copy(tmp_path / "set/readme.html", tmp_path / "set/test_batch")
    os.utime(tmp_path / "set/test_batch", (1, 1))
    with pytest.raises(SourceError, match="test_batch: has changed"):
        list(listing.read())
    with pytest.raises(SourceError, match="test_batch: is text"):
        scan([tmp_path / "set"], Recipe())


def test_convert_takes_cifar_batches_and_datasets_by_itself(converted, tmp_path):
    for name, source in (("batches", converted / "cifar"), ("dataset", converted)):
        out = pixmill.convert(source, tmp_path / name).out
        for split in ("train", "test"):
            ours, theirs = pixmill.open(out, split), pixmill.open(converted, split)
            assert sorted((row.tobytes(), label) for row, label in ours) == sorted(
                (row.tobytes(), label) for row, label in theirs
            )
        assert (ours.classes, ours.mean) == (theirs.classes, theirs.mean)
