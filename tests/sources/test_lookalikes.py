"""Masks, captions and tags that look like classes, and classes that look like something else."""

import io
import json

import pytest
from PIL import Image

from pixmill import SourceError, UsageError
from sources.layouts.frames_and_scans import nih_chest_x_rays
from sources.layouts.miniature import lines
from sources.layouts.public_sets import stanford_cars
from sources.pasting import Pasted, choices_of, commands_in, lay_out

LINE = "pixmill convert s out"
MASKED = ("background", "foreground")


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda files: lay_out(tmp_path / "s", files)


def pairs(image, *masks):
    mask = Image.new("L", (4, 4))
    mask.putpixel((0, 0), 255)
    mask.save(buffer := io.BytesIO(), "PNG")
    return {path.format(n): buffer.getvalue() for path in (image, *masks) for n in range(10, 14)}


@pytest.mark.parametrize(
    "paths",
    [
        ("leftImg8bit/train/ulm/ulm_{}_leftImg8bit.png", "gtCoarse/train/ulm/ulm_{}_gtCoarse_labelIds.png"),
        ("train/{}.png", "train_labels/{}_L.png"),
        ("Task1_Training_Input/ISIC_{}.png", "Task1_Training_GroundTruth/ISIC_{}_segmentation.png"),
        ("train/{}_sat.png", "train/{}_mask.png"),
        ("PNGImages/Ped{}.png", "PedMasks/Ped{}_mask.png"),
    ],
)
def test_masks_that_every_image_has_are_read(source, paths):
    source(pairs(*paths))
    found = Pasted(LINE)
    assert found.classes == (("background", "person") if "PedMasks" in paths[1] else MASKED)
    assert sorted(found.rows) == [paths[0].format(n) for n in range(10, 14)]


@pytest.mark.parametrize("paths", [("Original/{}.png", "Ground Truth/{}.png"), ("train/{}.png", "trainannot/{}.png")])
def test_masks_in_a_folder_that_may_be_a_class_stop_it(source, paths):
    source(pairs(*paths))
    assert MASKED in [Pasted(each).classes for each in choices_of(LINE)]


def test_masks_among_the_images_are_left_out_and_offered(source):
    source(pairs("train/{}_sat.png", "train/{}_mask.png"))
    found = Pasted(f"{LINE} --label-column none")
    assert sorted(found.rows) == [f"train/{n}_sat.png" for n in range(10, 14)]
    assert [Pasted(each).classes for each in commands_in(found.warnings)] == [MASKED]


def masks_read_by(line):
    return sorted({name.rpartition("/")[0] for name in Pasted(line).masks})


DRIVE = [
    f"{split}/{path}" for split in ("training", "test") for path in ("mask/{}_mask.png", "1st_manual/{}_manual1.png")
]


@pytest.mark.parametrize("flags", ["", " --task masks"])
@pytest.mark.parametrize(
    "paths, folders",
    [
        (
            ["training/images/{}_training.png", "test/images/{}_test.png", *DRIVE, "test/2nd_manual/{}_manual2.png"],
            [["test/1st_manual", "training/1st_manual"], ["test/2nd_manual"], ["test/mask", "training/mask"]],
        ),
        (
            ["images/{}_test.png", "1st_manual/{}_manual1.png", "2nd_manual/{}_manual2.png"],
            [["1st_manual"], ["2nd_manual"]],
        ),
        (["images/{}.png", "masks/{}.png", "annotations/{}.png"], [["annotations"], ["masks"]]),
        (["images/{}.png", "masks/ann/{}.png", "masks/bob/{}.png"], [["masks/ann"], ["masks/bob"]]),
        (["images/{}.png", "masks_color/{}.png", "labels/{}.png"], [["labels"], ["masks_color"]]),
        (["images/{}.png", "images/{}_seg.png", "masks/{}.png"], [["images"], ["masks"]]),
    ],
)
def test_several_masks_for_one_image_stop_it_with_a_command_for_each_folder(source, paths, folders, flags):
    source(pairs(*paths))
    choices = choices_of(LINE + flags, least=1)
    if not any("--masks" in each for each in choices):  # The first question was whether to read masks at all.
        choices = choices_of(next(each for each in choices if "--task masks" in each))
    assert sorted(masks_read_by(each) for each in choices if "--masks" in each) == folders


def test_the_folders_of_masks_are_offered_for_all_sources_at_once(source):
    source(pairs("training/images/{}_training.png", "test/images/{}_test.png", *DRIVE))
    choices = choices_of("pixmill convert s/training s/test out --task masks")
    assert [len(Pasted(each).masks) for each in choices] == [8, 8]


@pytest.mark.parametrize(
    "paths",
    [
        ("train/{}.png", "val/{}.png", "train_masks/{}.png", "val_masks/{}.png"),
        ("images/{}.png", "annotations/{}.png", "annotations_instance/{}.png"),
        ("images/a{}.png", "images/b{}.png", "images/lone{}.png", "masks/one/a{}.png", "masks/two/b{}.png"),
    ],
)
def test_parts_of_one_set_of_masks_and_its_by_products_are_no_rivals(source, paths):
    source(pairs(*paths))
    assert Pasted(f"{LINE} --task masks").classes == MASKED


@pytest.mark.parametrize(
    "paths", [("train/{}.png", "test tube/{}.png"), ("jar/{}.png", "tin/label_{}.png"), ("face/{}.png", "mask/{}.png")]
)
def test_class_folders_with_awkward_names_stay_classes(source, paths):
    source(pairs(*paths))
    assert Pasted(LINE).rows == {path: (None, path.partition("/")[0]) for path in pairs(*paths)}


def test_a_coordinate_is_no_label_and_a_few_boxes_do_not_outdo_tags(source):
    source(nih_chest_x_rays())
    found = Pasted(LINE)
    assert found.classes == ("Edema", "Mass", "No Finding")
    assert sorted(split for split, _ in found.rows.values()) == ["test"] * 6 + ["train"] * 6


def test_lists_stay_together_whatever_their_folder_is_called(source):
    lists = {f"Ebay_{split}.txt": lines(f"{split[1]}{n}.jpg {n % 2}" for n in range(4)) for split in ("train", "test")}
    source({**{f"{letter}{n}.jpg": None for letter in "re" for n in range(4)}, **lists})
    assert {split for split, _ in Pasted(LINE).rows.values()} == {"train", "test"}


def test_captions_are_offered_before_their_numbers(source):
    rows = (f"a{n}.jpg| {k}| Two people walk past {n} trees and {k} cars ." for n in range(4) for k in range(2))
    source({**{f"a{n}.jpg": None for n in range(4)}, "results.csv": "image|comment_number|comment\n" + lines(rows)})
    (hint,) = commands_in(Pasted(LINE).warnings)
    assert "--task captions" in hint
    assert len(Pasted(hint).rows) == 4


def test_an_object_is_not_cut_into_tags(source):
    rows = [{"name": f"a{n}.jpg", "labels": [{"category": "car", "id": n}]} for n in range(4)]
    source({**{f"a{n}.jpg": None for n in range(4)}, "labels.json": json.dumps(rows)})
    with pytest.raises(SourceError, match="more than names"):
        Pasted(f"{LINE} --task multilabel")


def test_numbered_classes_are_not_added_to_the_same_ones_named(source):
    source({path.replace("devkit/", "kit/inner/"): content for path, content in stanford_cars().items()})
    found = Pasted(LINE)
    assert found.rows == {path: meaning for path, meaning in stanford_cars().items() if isinstance(meaning, tuple)}
    assert {len(each.classes) for each in (found, *map(Pasted, commands_in(found.warnings)))} == {3}


@pytest.mark.parametrize("ending", ["", ".jpg"])
def test_a_first_column_of_classes_does_not_name_folders(source, ending):
    rows = (f"{name},{name}{n}{ending},{['train', 'test'][n]}" for name in ("ant", "bee") for n in range(2))
    files = {f"{name}/{name}{n}.jpg": (["train", "test"][n], name) for name in ("ant", "bee") for n in range(2)}
    source({**files, "rows.csv": "label,image,split\n" + lines(rows)})
    assert Pasted(f"{LINE} --labels s/rows.csv").rows == files


def test_a_table_of_folders_may_have_a_title_and_a_header(source):
    rows = lines(f"v{n},{['ant', 'bee'][n % 2]}" for n in range(8))
    files = {f"v{n}/{k}.jpg": (None, ["ant", "bee"][n % 2]) for n in range(8) for k in range(2)}
    source({**files, "rows.csv": "Our videos\nvideo,label\n" + rows})
    assert Pasted(f"{LINE} --labels s/rows.csv").rows == files


@pytest.mark.parametrize("flag", ["--group-column", "--split-column"])
def test_a_column_is_refused_for_boxes_that_have_none(source, flag):
    source({"images/a.jpg": None, "labels/a.txt": "0 .5 .5 .2 .2\n", "classes.txt": "van\n"})
    with pytest.raises(UsageError, match="no such column"):
        Pasted(f"{LINE} {flag} site")
