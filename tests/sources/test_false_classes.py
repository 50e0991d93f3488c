"""Folders that stand where classes would, and are splits, shards, or versions of the same pictures."""

import re

import pytest

import pixmill
from making import encoded, photo, rows_by_key, write_files
from masking import blocks, png
from pixmill.settings.recipe import Recipe
from pixmill.sources.scan import scan
from sources.packing import as_older_release
from sources.pasting import Pasted, choices_of, commands_in

CONVERT = "pixmill convert set out"
IDS = [7919 * n % 100_000 for n in range(1, 13)]


def each(*paths, numbers=range(1, 13)):
    return [path.format(n) for path in paths for n in numbers]


VERSIONS = {
    "two resolutions": each("HR/{:04}.png", "LR/{:04}.png"),
    "DIV2K": each("DIV2K_train_HR/{:04}.png", *(f"DIV2K_train_LR_bicubic/X{x}/{{:04}}x{x}.png" for x in (2, 3))),
    "marked names": each("blur/{}_blur.png", "sharp/{}_sharp.png"),
    "ids that come again": each("day/{}.jpg", "night/{}.png", numbers=IDS),
    "a part beside the whole": each("all_faces/f{}.jpg", numbers=IDS) + each("first/f{}.jpg", numbers=IDS[:5]),
}


@pytest.mark.parametrize("name", VERSIONS)
def test_versions_of_the_same_pictures_stop_with_a_command_for_each(given, name):
    given(VERSIONS[name])
    *versions, together = choices_of(CONVERT, least=3)
    alone = [Pasted(line) for line in versions if "--label-pattern" not in line and "--group-by" not in line]
    assert sum(len(found.rows) for found in alone) == len(VERSIONS[name]) and not any(found.classes for found in alone)
    assert together.startswith(f"{CONVERT} --group-by") and len(Pasted(together).rows) == len(VERSIONS[name])
    pattern = re.search(r"\(\?i\).*\$", together)[0]
    assert len({re.search(pattern, path)[1] for path in VERSIONS[name]}) == 12
    assert not Pasted(f"{CONVERT} --layout classes").warnings


def test_one_version_can_be_kept_with_its_splits(given, tmp_path):
    given(each("train/HR/{}.png", "train/LR/{}.png") + each("val/HR/{}.png", "val/LR/{}.png", numbers=[13, 14]))
    found = Pasted(choices_of(CONVERT)[0])
    assert sorted(found.rows.values()) == [("train", None)] * 12 + [("val", None)] * 2
    listing, report = scan([tmp_path / "set"], Recipe(classes=("HR",)))
    assert sorted(listing.splits) == [0] * 12 + [1] * 2 and "same names" not in str(report.warnings)


@pytest.mark.parametrize(
    "files",
    [
        each("cat/{}.jpg", "dog/{}.jpg"),
        each("cat/00003_{:05}.ppm", "dog/00003_{:05}.ppm", numbers=range(5000, 5012)),
        each("clean/c{}.jpg", "noisy/n{}.jpg"),
        each("cat/{}.jpg", numbers=IDS) + each("dog/{}.jpg", numbers=[*IDS[:2], *range(20)]),
        each("tr/{}.jpg", "te/{}.jpg"),
        each("cat/train_cat_{}.jpg", "cat/test_cat_{}.jpg", "dog/train_dog_{}.jpg", "dog/test_dog_{}.jpg"),
        each("face/face_data/a{}.jpg", "face/face_mask/b{}.jpg", "hand/c{}.jpg"),
        [f"{c:02}/{c:04}_{n}.jpg" for c in range(20) for n in range(3)],
    ],
    ids=[
        "counted",
        "counted from far",
        "other names",
        "a few in common",
        "languages",
        "split words",
        "kinds",
        "after the class",
    ],
)
def test_true_classes_stay_and_get_no_warning(given, files):
    given(files)
    found = Pasted(CONVERT)
    assert not found.warnings and found.rows == {path: (None, path.partition("/")[0]) for path in files}


@pytest.mark.parametrize(("train", "test"), [("imagesTr", "imagesTs"), ("trn/a", "tst/a")])
def test_shortened_split_words_count_as_a_pair(given, train, test):
    given(each(f"{train}/{{}}.jpg") + each(f"{test}/{{}}.jpg", numbers=[13]))
    found = Pasted(CONVERT)
    assert [split for split, _ in found.rows.values()].count("train") == 12
    assert found.rows[f"{test}/13.jpg"][0] == "test" and not {*found.classes} - {"a"}


def test_shortened_split_words_beside_other_folders_stop(given):
    given(each("imagesTr/a{}.jpg", "imagesTs/b{}.jpg", "extra/c{}.jpg"))
    as_splits, as_classes = map(Pasted, choices_of(CONVERT))
    assert (as_splits.rows["b1.jpg"], as_classes.classes) == (("test", None), ("extra", "imagesTr", "imagesTs"))
    found = Pasted("pixmill convert set/imagesTr set/imagesTs out").rows
    assert (found["a1.jpg"], found["b1.jpg"]) == (("train", None), ("test", None))


def test_shortened_split_words_that_may_be_languages_stop(given):
    given(each("flag_tr/a{}.jpg", "flag_te/b{}.jpg"))
    found = [Pasted(line).rows["flag_te/b1.jpg"] for line in choices_of(CONVERT)]
    assert found == [("test", None), (None, "flag_te")]
    found = [Pasted(line).rows["a1.jpg"] for line in choices_of("pixmill convert set/flag_te set/flag_tr out")]
    assert found == [("train", None), (None, None)]


def test_folders_named_by_the_last_digits_of_ids_stop(given):
    given(files := [f"{n % 100:02}/nm{n:07}_rm{n * 7919}_1899-5-10_1968.jpg" for n in range(95, 320)])
    unlabelled, as_classes = map(Pasted, choices_of(CONVERT))
    assert len(unlabelled.rows) == len(files) and not unlabelled.classes
    assert as_classes.rows == {path: (None, path[:2]) for path in files} and not as_classes.warnings


def test_duts_has_its_splits_with_and_without_masks(given):
    files = {}
    for number, part in enumerate(["TR", "TR", "TE"]):
        files[f"DUTS-{part}/DUTS-{part}-Image/{number}.jpg"] = encoded(photo(number), "JPEG")
        files[f"DUTS-{part}/DUTS-{part}-Mask/{number}.png"] = png(blocks(number, [0, 255]))
    source = given(files)
    for keywords, task in ({}, "masks"), ({"boxes": False}, "classify"):
        found = pixmill.inspect(source, **keywords)
        assert (found.task, found.splits) == (task, {"train": 2, "test": 1})
    assert not found.classes
    assert pixmill.inspect([*source.iterdir()], task="masks").splits == {"train": 2, "test": 1}


def test_a_dataset_that_took_shortened_splits_for_classes_keeps_them(tmp_path):
    source = write_files(tmp_path / "set", each("imagesTr/{}.png", "imagesTs/{}.png"))
    targets = {"label": {"kind": "class", "from": "{class}"}}
    out = as_older_release({"root": source, "images": "{class}/*", "targets": targets}, tmp_path / "old")
    write_files(source, {"imagesTs/new.png": encoded(photo(99))})
    assert pixmill.append(source, out, workers=1).appended.added == 1
    assert rows_by_key(out)["imagesTs/new.png"][1] == "imagesTs"
    new = scan([source], Recipe())[0]
    assert (new.splits >= 0).all() and not new.classes


def test_names_give_the_splits_of_the_images_that_a_table_keeps(given):
    given({"train_1.jpg": None, "test_1.jpg": None, "cover.jpg": None, "t.txt": "train_1.jpg a\ntest_1.jpg b\n"})
    assert Pasted(f"{CONVERT} --labels set/t.txt").rows == {"train_1.jpg": ("train", "a"), "test_1.jpg": ("test", "b")}


def test_a_list_of_labels_whose_names_fit_no_image_is_named(given):
    given({**dict.fromkeys(each("p{}_aligned.jpg")), "list_label.txt": "".join(each("p{}.jpg 1\n"))})
    with pytest.raises(pixmill.SourceError, match=r"list_label\.txt may hold labels, and names no image"):
        Pasted(CONVERT)
    description = """
images: "{name}_aligned.jpg"
tables: {t: {file: list_label.txt, columns: [file, label], match: {file: "{name}.jpg"}}}
targets: {label: {kind: class, from: "{t.label}"}}
"""
    given({"pixmill.yaml": description})
    assert Pasted(CONVERT).rows == dict.fromkeys(each("p{}_aligned.jpg"), (None, "1"))


@pytest.mark.parametrize("block", ["1\n4 5 60 70 0 0 \n", "2\r\n4 5 60 70\r\n8 9 20 20\r\n", "1.5 2.5 0.1 30 40  1\n"])
def test_boxes_in_blocks_below_the_names_are_named(given, block):
    paths = each("0--Parade/p{}.jpg", "1--Riot/r{}.jpg")
    given({**{f"images/{path}": None for path in paths}, "split/gt.txt": "".join(f"{p}\n{block}" for p in paths)})
    with pytest.raises(pixmill.SourceError, match="such as boxes, below each image's name"):
        Pasted(CONVERT)
    assert not Pasted(f"{CONVERT} --no-boxes").warnings


def test_a_choice_of_task_that_would_stop_again_is_not_offered(given):
    cells = ['"[[1, 2], [3, 4]]"', '"[[5, 6]]"', '"[[7, 8]]"']
    given({**dict.fromkeys(each("p{}.jpg", numbers=range(3))), "t.csv": "file,label\n" + rows_of(cells)})
    assert all(Pasted(choice).rows for choice in choices_of(CONVERT, least=1))


def test_the_hint_for_a_declined_table_takes_its_labels(given):
    given({**dict.fromkeys(each("p{}.jpg", numbers=range(3))), "t.csv": "file,label\n" + rows_of("aab")})
    (hint,) = commands_in(Pasted(f"{CONVERT} --label-column none").warnings)
    assert Pasted(hint).classes == ("a", "b")


def rows_of(cells):
    return "".join(f"p{number}.jpg,{cell}\n" for number, cell in enumerate(cells))
