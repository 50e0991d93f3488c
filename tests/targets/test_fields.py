"""Several fields in one dataset, and paired pictures."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import pixmill
from making import write_files
from many_fields import (
    CELL,
    COUNT,
    HEIGHT,
    TARGETS,
    WIDTH,
    assert_whole,
    box,
    cells,
    convert,
    depth,
    joints,
    make,
    number_of,
    outline,
    places,
    scene,
    weather,
)
from pixmill import Augment, Loader, View
from pixmill.pipeline.describing import describe
from pixmill.targets.image import StoredPictures

LISTED = ("text", "things", "joints")
"""The fields of which a batch is a list."""


@pytest.fixture(scope="module", params=["fixed", "packed"])
def ds(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    return pixmill.open(convert(make(folder / "source"), folder / "out", request.param == "packed"), "train")


def test_every_field_comes_back(ds):
    assert ds.fields == [*TARGETS] and ds.classes == ["cat", "dog"] and ds.manifest.format_version == 3
    assert ds[0][1] == number_of(ds.keys[0]) % 2
    assert_whole(ds.path, range(COUNT))
    assert np.array_equal(ds.subset([3]).field("sharp", 0), ds.field("sharp", 3))
    with pytest.raises(pixmill.UsageError, match="has no field 'Sharp'; its fields are 'animal', "):
        ds.field("Sharp", 0)


def test_one_target_stays_format_2(tmp_path):
    ds = pixmill.open(convert(make(tmp_path / "source", ["outline"]), tmp_path / "out"), "train")
    assert (ds.fields, ds.manifest.format_version) == (["outline"], 2) and (ds.path / "train/masks.npy").exists()
    assert np.array_equal(next(iter(Loader(ds, shuffle=False, fields=["outline"])))[1]["outline"], ds.masks)


def assert_aligned(images, fields, numbers, nearest_steps=0):
    """Read from each served pixel where it came from, and hold every field against that.

    A step that copies the nearest pixel moves the image itself by up to half a pixel, which is 2 levels.
    """
    for sample, (image, number) in enumerate(zip(images.astype(float), numbers, strict=True)):
        x, y = image[:2] / 4
        inner = (image[2] == 255 - number) & (x > 3) & (x < WIDTH - 3) & (y > 3) & (y < HEIGHT - 3)
        # Near padding and near the edge of a crop, filters of different widths see different things.
        framed, reach = np.pad(inner, 3), range(7)
        inner = np.all([framed[a : a + x.shape[0], b : b + x.shape[1]] for a in reach for b in reach], axis=0)
        sharp = fields["sharp"][sample].reshape(3, x.shape[0], 2, x.shape[1], 2).mean(axis=(2, 4))
        assert abs(sharp - image)[:, inner].max(initial=0) <= 3.5 + 2 * nearest_steps
        deep = fields["depth"][sample].reshape(x.shape[0], 3, x.shape[1], 3).mean(axis=(1, 3))
        assert abs(deep / 1000 - x)[inner].max(initial=0) <= 0.9 + 0.5 * nearest_steps
        if inner.sum() > 100:
            assert abs((sharp - image)[:2, inner].mean(axis=1)).max() <= 1.2
        is_clear = inner & (abs(x % CELL - 4) < 2) & (abs(y % CELL - 4) < 2)
        assert (fields["cells"][sample] == cells(x, y))[is_clear].all()
        lines, columns = np.nonzero(fields["outline"][sample] == 1)
        things = fields["things"][sample]
        assert np.array_equal(things["masks"].any(axis=0), fields["outline"][sample] == 1)
        if len(lines):
            bounds = columns.min(), lines.min(), columns.max() + 1, lines.max() + 1
            assert abs(things["boxes"] - bounds).max() <= 2.5
        for points in fields["joints"][sample]["keypoints"]:
            assert ((points[:, :2] >= 0) & (points[:, :2] <= x.shape[::-1])).all()
            if points[:, 2].all():  # However it is mirrored, the left point stays to the left.
                assert np.linalg.det(points[1:, :2] - points[0, :2]) < 0
            for across, down, visibility in points[points[:, 2] > 0]:
                if inner[place := (min(int(down), len(x) - 1), min(int(across), x.shape[1] - 1))]:
                    misses = abs(joints(number) - (x[place], y[place], visibility))
                    assert (misses <= (2, 2, 0)).all(axis=1).any()
        for _, label, *centred in fields["objects"][fields["objects"][:, 0] == sample]:
            middle, sides = np.reshape(centred, (2, 2)) * x.shape[::-1]
            assert label == number % 2
            assert (abs(np.column_stack([columns, lines]) + 0.5 - middle) <= sides / 2 + 2.5).all()
            if (
                inner[int(middle[1]), int(middle[0])]
                and (abs(middle - np.array(x.shape[::-1]) / 2) + sides / 2 < np.array(x.shape[::-1]) / 2 - 8).all()
            ):
                assert abs(image[:2, int(middle[1]), int(middle[0])] / 4 - (18 + number, 20)).max() < 4
        assert (fields["objects"][:, 0] == sample).any() or len(lines) < 0.5 * x.size


CROPS = st.sampled_from([{}, {"resized_crop": (0.3, 1)}, {"window": (1, 1)}, {"window": (0.7, 2)}])
MOVES = st.fixed_dictionaries(
    {},
    optional={
        name: st.just(value)
        for name, value in {
            "flip": 0.5,
            "vertical_flip": 0.5,
            "crop_padding": 5,
            "rotate": 40,
            "scale": (0.8, 1.3),
        }.items()
    },
)


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=[*HealthCheck])
@given(crop=CROPS, moves=MOVES, size=st.sampled_from([32, (56, 44)]), seed=st.integers(0, 99), views=st.booleans())
def test_fields_stay_aligned_under_every_augment(ds, crop, moves, size, seed, views):
    augment = Augment(**crop, **moves)
    framing = {"views": [View(size, augment)] * 2} if views else {"size": size, "augment": augment}
    if not (ds.is_packed or crop or views) and size == 32:
        framing = {"augment": augment}
    loader = Loader(ds, 4, normalize=False, seed=seed, threads=0, with_keys=True, fields=ds.fields, **framing)
    images, fields, keys = next(iter(loader))
    numbers = [*map(number_of, keys)]
    assert fields["text"] == [f"scene {number}" for number in numbers]
    assert [ds.field_classes("weather")[label] for label in fields["weather"]] == [*map(weather, numbers)]
    for view in range(2) if views else ():
        assert_aligned(images[view], {name: own[view] for name, own in fields.items()}, numbers)
    if not views:
        assert_aligned(images, fields, numbers)


@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
def test_fields_stay_aligned_under_torchvision_transforms(ds, interpolation):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    mode = getattr(v2.InterpolationMode, interpolation)
    affine = v2.RandomAffine(30, (0.1, 0.1), (0.9, 1.2), 10, interpolation=mode)
    steps = [
        v2.Pad(3),
        v2.RandomHorizontalFlip(),
        affine,
        v2.RandomRotation(20, mode, expand=True),
        v2.Resize((60, 60)),
    ]
    transform = v2.Compose([*steps, v2.RandomCrop(52), v2.PILToTensor()])
    images, fields, keys = next(iter(Loader(ds, transform=transform, with_keys=True, fields=ds.fields)))
    assert_aligned(images, fields, [*map(number_of, keys)], 2 * (interpolation == "NEAREST"))


def test_patches_of_pairs_are_slices_of_the_files(ds):
    augment = Augment(window=(1, 1), flip=0.5, brightness=0.5, cutout=8)
    loader = Loader(ds, size=16, augment=augment, normalize=False, with_keys=True, with_crops=True, fields=ds.fields)
    _, fields, keys, crops = next(iter(loader))
    for sample, (left, top, side, _, flipped) in enumerate(crops.tolist()):
        number = number_of(keys[sample])
        for name, whole, scale in ("sharp", scene(number, 2), 2), ("depth", depth(number)[None], 3):
            patch = whole[:, top * scale : (top + side) * scale, left * scale : (left + side) * scale]
            assert np.array_equal(fields[name][sample], patch[..., :: 1 - 2 * flipped])
        moved = np.clip(np.subtract(box(number), (left, top) * 2), 0, side) / side
        moved[::2] = 1 - moved[2::-2] if flipped else moved[::2]
        for row in fields["objects"][fields["objects"][:, 0] == sample]:
            assert np.allclose(row[2:], [*(moved[:2] + moved[2:]) / 2, *moved[2:] - moved[:2]], atol=1e-5)


def test_a_like_picture_is_normalised_and_a_depth_map_is_not(ds):
    loader = Loader(ds, size=(WIDTH, HEIGHT), shuffle=False, layout="NHWC", fields=["sharp", "depth"])
    fields, number = next(iter(loader))[1], number_of(ds.keys[0])
    assert np.array_equal(ds.denormalize(fields["sharp"][0], layout="NHWC"), scene(number, 2).transpose(1, 2, 0))
    assert fields["depth"].dtype == np.float32 and np.array_equal(fields["depth"][0, ..., 0], depth(number))
    assert loader.show(2).width > 512 < ds.show(2).width
    with pytest.raises(pixmill.UsageError, match="paired pictures, which MixUp cannot blend"):
        Loader(ds, size=16, augment=Augment(mixup=1), fields=["animal", "sharp"])


def test_pytorch_gets_every_field(ds):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    from pixmill.torch import TorchDataset, TorchLoader

    fields = next(iter(TorchLoader(ds, size=16, fields=ds.fields)))[1]
    assert all(isinstance(own, list if name in LISTED else torch.Tensor) for name, own in fields.items())
    image, sample = TorchDataset(ds, fields=ds.fields, transforms=v2.RandomHorizontalFlip(1))[0]
    number = number_of(ds.keys[0])
    assert np.array_equal(image, scene(number, 1)[..., ::-1])
    assert np.array_equal(sample["sharp"], scene(number, 2)[..., ::-1])
    assert np.array_equal(sample["outline"], outline(number)[:, ::-1]) and sample["text"] == f"scene {number}"
    assert np.allclose(sample["objects"]["boxes"], [[22 - number, 12, 38 - number, 28]], atol=1e-4)


def test_a_mix_joins_every_field(ds, tmp_path):
    source = make(tmp_path / "source", count=COUNT + 1)
    joint = pixmill.mix([ds, pixmill.open(convert(source, tmp_path / "out"), "train").subset(slice(None))])
    loader = Loader(joint, size=32, augment=Augment(window=(1, 1)), normalize=False, with_keys=True, fields=ds.fields)
    images, fields, keys = next(iter(loader))
    assert_aligned(images, fields, numbers := [*map(number_of, keys)])
    assert [joint.fields["weather"].classes[label] for label in fields["weather"]] == [*map(weather, numbers)]


@pytest.mark.parametrize("pack", [False, True])
def test_append_and_edit_carry_every_field(tmp_path, pack):
    source, out = make(tmp_path / "source"), tmp_path / "out"
    convert(source, out, pack)
    before = (out / "manifest.json").read_bytes()
    convert(source, out, pack)
    assert (out / "manifest.json").read_bytes() == before
    make(source, count=COUNT + 2)
    with pytest.raises(pixmill.PixmillError, match=r"no class .?fog"):
        pixmill.append(source, out, workers=1)
    assert pixmill.append(source, out, workers=1, new_classes=True).appended.added == 2
    assert_whole(out, range(COUNT + 2))
    pixmill.edit(out, split="train=0.5,test=0.5", rename={"cat": "lion"})
    assert_whole(out, range(COUNT + 2))

    Image.fromarray(depth(40)).save(source / "depth/1.png")
    (source / "t.csv").write_text((source / "t.csv").read_text().replace("0,cat,sun", "0,cat,rain"))
    appended = pixmill.append(source, out, workers=1, sync=True).appended
    assert (appended.changed, appended.moved) == (1, 1)
    make(source, count=COUNT + 2)
    pixmill.append(source, out, workers=1, sync=True)
    assert_whole(out, range(COUNT + 2))
    with pytest.raises(pixmill.PixmillError, match=r"has no target .?weather"):
        pixmill.append(make(source, ["animal"]), out, workers=1)


def test_an_edit_of_the_first_masks_leaves_the_others(tmp_path):
    out = convert(make(tmp_path / "source", ["cells", "outline"]), tmp_path / "out")
    pixmill.edit(out, drop_classes=[pixmill.open(out, "train").classes[0]])
    ds = pixmill.open(out, "train")
    assert np.array_equal(ds.mask(0), cells(*places(1)) - np.uint8(1))
    assert np.array_equal(ds.field("outline", 0), outline(number_of(ds.keys[0])))


def test_exports_and_the_audit_lose_no_field(ds, tmp_path):
    pixmill.export(ds.path, tmp_path / "folder", "folder")
    assert np.array_equal(Image.open(tmp_path / "folder/train/depth.pictures/3.tif"), depth(3))
    records = map(json.loads, (tmp_path / "folder/train/metadata.jsonl").read_text().splitlines())
    (record,) = (each for each in records if each["file_name"] == "images/3.png")
    assert (record["label"], record["weather"], record["text"]) == ("dog", "sun", ["scene 3"])
    pixmill.export(ds.path, tmp_path / "shards", "webdataset")
    with tarfile.open(tmp_path / "shards/train-000000.tar") as shard:
        assert {"000000000.sharp.picture.png", "000000000.cells.mask.png"} <= {*shard.getnames()}
    assert "pixel_shares" in pixmill.audit(ds.path, html=tmp_path / "audit.html").facts["fields"]["outline"]
    with pytest.raises(pixmill.PixmillError, match="which would be lost"):
        pixmill.convert(ds.path, tmp_path / "again")


def test_exported_pairs_are_not_read_as_two_classes(tmp_path):
    out = convert(make(tmp_path / "source", ["sharp"]), tmp_path / "out")
    pixmill.export(out, tmp_path / "folder", "folder")
    with pytest.raises(pixmill.PixmillError, match="versions of the same pictures"):
        pixmill.convert(tmp_path / "folder", tmp_path / "again", workers=1)


def test_a_mix_names_the_classes_of_each_field(ds):
    assert pixmill.mix([ds, ds]).field_classes("weather") == ds.field_classes("weather")


def test_verify_names_a_damaged_field(ds, tmp_path):
    shutil.copytree(ds.path, tmp_path / "copy")
    np.save(tmp_path / "copy/train/weather.labels.npy", np.full(COUNT, 9))
    assert any(
        "weather.labels.npy: has labels of no class" in each for each in pixmill.verify(tmp_path / "copy").problems
    )


def test_a_pair_that_does_not_fit_is_rejected(tmp_path):
    source = make(tmp_path / "source", ["sharp"], 12)
    (source / "sharp/1.png").unlink()
    Image.new("RGB", (50, 40)).save(source / "sharp/9.png")
    Image.fromarray(np.full((2 * HEIGHT, 2 * WIDTH), 999, np.uint16)).save(source / "sharp/3.png")
    ds = pixmill.open(convert(source, tmp_path / "out", max_rejects=5), "train")
    assert ds.manifest.rejects == {"no-pair": 1, "pair-form": 1, "pair-shape": 1}
    assert np.array_equal(ds[0][1], scene(number_of(ds.keys[0]), 2))


@pytest.mark.parametrize("form", [{"size": 32}, {"size": 32, "fit": "crop"}, {"pack": True, "max_side": 24}])
def test_a_pair_is_fitted_as_its_image_is(tmp_path, form):
    out = pixmill.convert(make(tmp_path / "source", ["sharp"]), tmp_path / "out", workers=1, **form).out
    image, sharp = pixmill.open(out, "train")[0]
    pooled = sharp.reshape(3, image.shape[1], 2, image.shape[2], 2).mean(axis=(2, 4))
    assert abs(pooled - image).mean() < 2


def test_a_kind_can_move_its_own_points_and_masks(ds, monkeypatch):
    def batch(self, serving):
        (view,), samples = serving.views, np.arange(len(serving.rows))
        points, inside = view.move_points(np.tile([20.0, 21.0], (len(samples), 1)), samples)
        return [(points, inside, view.mirrored, [view.move_mask(cells(*places(1)), each, 255) for each in samples])]

    monkeypatch.setattr(StoredPictures, "batch", batch)
    augment = Augment(resized_crop=(0.8, 1), flip=0.5, vertical_flip=0.5, rotate=20)
    images, fields = next(iter(Loader(ds, size=96, augment=augment, normalize=False, fields=["sharp", "cells"])))
    points, inside, mirrored, masks = fields["sharp"]
    assert inside.all() and np.array_equal(masks, fields["cells"]) and 0 < mirrored.sum() < len(ds)
    for image, (x, y), is_mirrored in zip(images[:, :2].astype(float), points.astype(int), mirrored, strict=True):
        assert abs(image[:, y, x] / 4 - (20, 21)).max() <= 0.5
        steps = [image[:, y, x + 5] - image[:, y, x - 5], image[:, y + 5, x] - image[:, y - 5, x]]
        assert (np.linalg.det(steps) < 0) == is_mirrored


def test_placeholders_several_sizes_and_like_keep_the_fields(tmp_path):
    source = make(tmp_path / "source")
    (source / "depth/2.png").write_bytes(b"no picture")
    out = convert(source, tmp_path / "out", size=[f"{WIDTH}x{HEIGHT}", 16], keep_rejects=True, max_rejects=1)
    ds = pixmill.open(out / "16", "train")
    (row,) = np.flatnonzero(ds.placeholders)
    assert ds.field("sharp", row).shape == (3, 32, 32) and (ds.field("outline", row) == 255).all()
    assert (ds.field("weather", row), ds.field("text", row), len(ds.field("objects", row))) == (-1, [], 0)
    model = convert(make(source), tmp_path / "model")
    like = pixmill.convert(make(tmp_path / "other", count=2), tmp_path / "like", like=model, split="train", workers=1)
    assert pixmill.open(like.out).field_classes("weather") == pixmill.open(model).field_classes("weather")
    assert_whole(like.out, range(2))


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_pair_follows_a_turned_image(tmp_path, orientation):
    source, exif = make(tmp_path / "source", ["sharp"], 1), Image.Exif()
    exif[274] = orientation
    Image.open(source / "images/0.png").copy().save(source / "images/0.png", exif=exif)
    if orientation == 3:  # Its shape cannot say whether the picture is turned too.
        with pytest.raises(pixmill.PixmillError, match="--no-upright-masks"):
            convert(source, tmp_path / "out", True)
    image, sharp = pixmill.open(convert(source, tmp_path / "out", True, upright_masks=False))[0]
    assert abs(sharp[:, ::2, ::2].astype(int) - image).max() <= 1


def test_presets_pair_div2k_and_levir(tmp_path):
    def save(name, pixels):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels if pixels.ndim == 2 else pixels.transpose(1, 2, 0)).save(tmp_path / name)

    for number, split in enumerate(["train", "train", "valid"]):
        save(f"div/DIV2K_{split}_HR/{number}.png", scene(number, 4))
        save(f"div/DIV2K_{split}_LR_bicubic/X2/{number}x2.png", scene(number, 2))
        save(f"div/DIV2K_{split}_LR_bicubic/X4/{number}x4.png", scene(number, 1))
        for folder, pixels in ("A", scene(number, 1)), ("B", scene(9 + number, 1)), ("label", 255 * outline(number)):
            save(f"levir/{split.replace('valid', 'val')}/{folder}/{number}.png", pixels)
    div, levir = (
        pixmill.convert(tmp_path / name, tmp_path / f"{name}-out", pack=True, workers=1) for name in ("div", "levir")
    )
    assert div.splits == levir.splits == {"train": 2, "val": 1}
    assert np.array_equal(pixmill.open(div.out, "val").field("original", 0), scene(2, 4))
    ds = pixmill.open(levir.out, "val")
    assert np.array_equal(ds.mask(0), outline(2)) and np.array_equal(ds.field("after", 0), scene(11, 1))


def test_only_the_kinds_and_their_parsers_know_a_kind():
    """The exceptions are the interfaces that are named after one kind, such as `DetectionLoader` and `ds.boxes`."""
    engine = Path(pixmill.__file__).parent
    branch = re.compile(
        r"has_masks|has_boxes|storage\.masks|listing\.masks|\.task (==|!=|in|not in) [(\"]|kind\.name (==|!=|in) "
        r"|pixmill\.targets\.(?!(protocol|kinds|fields|rasters|serving|columns|classes)\b)\w+ import"
    )
    files = {path.relative_to(engine).as_posix(): path.read_text("utf-8") for path in engine.rglob("*.py")}
    found = {name for name, text in files.items() if branch.search(text)}
    found = {name for name in found if not name.startswith(("targets/", "sources/", "settings/"))}
    of_boxes = {
        "exporting/yolo.py",
        "store/dataset.py",
        "train/detection.py",
        "train/letterbox.py",
        "train/mosaic_geometry.py",
    }
    assert found <= of_boxes


@pytest.mark.parametrize(
    ("form", "piece"), [("folder", ""), ("folder", "train"), ("webdataset", ""), ("webdataset", "train-000000.tar")]
)
def test_converting_an_export_of_several_fields_asks_which(tmp_path, form, piece):
    pixmill.export(convert(make(tmp_path / "source", ["animal", "text"]), tmp_path / "out"), tmp_path / "export", form)
    source = tmp_path / "export" / piece
    with pytest.raises(pixmill.PixmillError, match=r'(?s)fields "animal", "text".*"animal" alone.*"text" alone'):
        convert(source, tmp_path / "again")
    named = {} if form == "folder" else {"label_field": "label"}
    assert [*pixmill.open(convert(source, tmp_path / "class", task="class", **named), "train").classes] == [
        "cat",
        "dog",
    ]
    column = {"label_column": "text"} if form == "folder" else {"label_field": "fields.text"}
    ds = pixmill.open(convert(source, tmp_path / "text", task="captions", **column), "train")
    assert sorted(ds.captions[row] for row in range(COUNT)) == [[f"scene {n}"] for n in range(COUNT)]


@pytest.mark.parametrize("name", ["class", "masks"])
def test_a_lone_field_has_one_name_with_and_without_its_description(tmp_path, name):
    made, source = make(tmp_path / "made", ["outline"]), tmp_path / "source"
    shutil.copytree(made / "images", source / ("images" if name == "masks" else "cat"))
    shutil.copytree(
        made / ("outline" if name == "masks" else "sharp"), source / ("masks" if name == "masks" else "dog")
    )
    for path in source.glob("dog/*"):
        path.rename(path.with_stem(f"dog{int(path.stem) + COUNT}"))
    (tmp_path / "said.yaml").write_text(describe([source], {})[0])
    for each in source, tmp_path / "said.yaml":
        assert pixmill.open(convert(each, tmp_path / f"{each.stem}-out"), "train").fields == [name]


def test_an_append_says_which_field_was_edited(tmp_path):
    out = convert(source := make(tmp_path / "source", ["animal", "text"]), tmp_path / "out")
    table = source / "t.csv"
    table.write_text(table.read_text().replace("scene 3", "a view").replace("4,cat", "4,dog"))
    told = " ".join(pixmill.append(source, out, workers=1).warnings)
    assert '1 file moved to another class ("images/4.png")' in told
    assert '1 file with an edit in the field "text" ("images/3.png")' in told


def two_images(folder, table):
    write_files(folder, ["img/a.jpg", "img/b.jpg"])
    (folder / "t.csv").write_text(table)
    return {"root": str(folder), "images": "img/*.jpg"}


def test_two_fields_read_their_own_columns_of_one_table_of_boxes(tmp_path):
    table = "filename,xmin,ymin,xmax,ymax,species,colour\na.jpg,1,1,9,9,cat,red\nb.jpg,2,2,9,9,dog,blue\n"
    boxes = {"kind": "boxes", "format": "csv", "file": "t.csv"}
    targets = {name: {**boxes, "columns": {"label": name}} for name in ("species", "colour")}
    out = convert({**two_images(tmp_path / "source", table), "targets": targets}, tmp_path / "out")
    ds = pixmill.open(out, "train")
    assert [*ds.classes] == ["cat", "dog"] and [*ds.field_classes("colour")] == ["blue", "red"]


@pytest.mark.parametrize("first", [{}, {"score": {"kind": "values", "from": "{t.x}"}}])
@pytest.mark.parametrize(
    ("own", "names"), [({"classes": {"0": "day", "1": "night"}}, ["day", "night"]), ({}, ["0", "1"])]
)
def test_a_label_map_names_the_classes_of_one_field(tmp_path, first, own, names):
    description = two_images(tmp_path / "source", "file,x,y\na.jpg,0,1\nb.jpg,1,0\n")
    description["tables"] = {"t": {"file": "t.csv", "image": "file"}}
    animal, time = ({"kind": "class", "from": value} for value in ("{t.x}", "{t.y}"))
    description["targets"] = {**first, "animal": animal, "time": time | own}
    (label_map := tmp_path / "map.txt").write_text("0 cat\n1 dog\n")
    ds = pixmill.open(convert(description, tmp_path / "out", label_map=label_map), "train")
    assert [*ds.field_classes("animal")] == ["cat", "dog"] and [*ds.field_classes("time")] == names
