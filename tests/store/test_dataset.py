import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import photo


def edit_manifest(out, **changes):
    path = out / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_dataset_is_read_only_and_pickles_without_its_pixels(converted, in_memory):
    ds = pixmill.open(converted, in_memory=in_memory)
    assert (ds.images.shape, ds.images.dtype, ds.labels.dtype) == ((48, 3, 32, 32), np.uint8, np.int64)
    assert isinstance(ds.images, np.memmap) != in_memory
    assert not ds.images.flags.writeable
    assert ds[-1][1] == ds.classes.index(ds.keys[-1][:3])
    assert len(pickle.dumps(ds)) < ds.images.nbytes // 10
    assert (pickle.loads(pickle.dumps(ds)).images == ds.images).all()


def test_opening_imports_nothing_heavy(converted):
    code = f"import pixmill, sys; pixmill.open({str(converted)!r})[0]; "
    code += "print({'PIL', 'joblib', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_preprocess_takes_a_path_bytes_a_picture_or_an_array(dump, converted, tmp_path):
    ds = pixmill.open(converted)
    path = dump / ds.keys[0]
    for image in (str(path), path.read_bytes(), Image.open(path), np.asarray(Image.open(path))):
        assert (ds.preprocess(image) == ds.images[0]).all()
    (tmp_path / "bad.jpg").touch()
    with pytest.raises(pixmill.ImageError, match=r"bad\.jpg: empty"):
        ds.preprocess(tmp_path / "bad.jpg")


def test_preprocess_warns_of_another_decoder_build(own_copy):
    edit_manifest(own_copy, decoders={"pillow": "Pillow 1.0"})
    with pytest.warns(UserWarning, match=r"Pillow 1\.0"):
        pixmill.open(own_copy).preprocess(photo(0))


def test_the_datasets_own_readme_loads_it(converted, monkeypatch):
    monkeypatch.chdir(converted)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (converted / "README.md").read_text(), re.DOTALL):
        exec(code, names)
    assert names["first_key"] == pixmill.open(converted).keys[0]
    assert (names["batch_images"] == names["images"][:10]).all()
    assert names["batch_labels"] == names["labels"][:10].tolist()


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="sha256sum is not on PATH")
def test_checksums_cover_all_but_the_preview(converted):
    lines = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=converted, text=True).splitlines()
    present = {path.relative_to(converted).as_posix() for path in converted.rglob("[!.]*") if path.is_file()}
    assert {line.removesuffix(": OK") for line in lines} == present - {"SHA256SUMS", "preview.png"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "format version 99.*upgrade"),
        ({"files": {"../secret": {"size": 1, "sha256": ""}}}, "outside the dataset"),
        ({"splits": {"../x": {"rows": 1, "class_counts": [0, 0, 1]}}}, "not valid"),
        ({"recipe": 5}, "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(own_copy, changes, message):
    edit_manifest(own_copy, **changes)
    with pytest.raises(pixmill.DatasetError, match=message):
        pixmill.open(own_copy)


def test_unknown_keys_are_ignored_but_verify_sees_the_edit(own_copy):
    edit_manifest(own_copy, from_the_future=1)
    assert len(pixmill.open(own_copy)) == 48
    assert "manifest.json" in pixmill.verify(own_copy).problems[0]


def test_a_cut_file_does_not_open(own_copy):
    os.truncate(own_copy / "train" / "images.npy", 5000)
    with pytest.raises(pixmill.DatasetError, match=r"images\.npy: is cut short"):
        pixmill.open(own_copy)


@pytest.mark.parametrize("name", ["test/images.npy", "cifar/data_batch_3", "train/labels.npy", "train/key_offsets.npy"])
def test_verify_names_the_damaged_file(own_copy, name):
    assert pixmill.verify(own_copy).ok
    data = bytearray((own_copy / name).read_bytes())
    data[-1] ^= 0x80
    (own_copy / name).write_bytes(data)
    problems = pixmill.verify(own_copy).problems
    assert str(own_copy / name) in problems[0]
    assert ("outside -1 to 2" in problems[-1]) == ("labels" in name)


def test_calling_the_class_points_to_open(tmp_path):
    for args, kwargs, path in [
        (["photos"], {}, "photos"),
        (["photos", "val"], {"transform": None}, "photos"),
        ([], {"root": tmp_path}, str(tmp_path)),
        ([], {}, "out"),
    ]:
        with pytest.raises(pixmill.UsageError, match=re.escape(f"pixmill.open({path!r}")):
            pixmill.Dataset(*args, **kwargs)
