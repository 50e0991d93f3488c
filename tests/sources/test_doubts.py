"""Sources that must not end with wrong labels, a leak or missing rows. Every printed command is run."""

from pathlib import Path

import pytest

import pixmill
from making import encoded, photo, rows_by_key, run, write_files
from masking import blocks, png
from pixmill.store.manifest import Manifest
from sources.packing import as_older_release, tar_bytes, zip_bytes
from sources.pasting import Pasted, choices_of, commands_in
from systems import words_of

CONVERT = "pixmill convert set out"
KINDS = "benign", "tumour"
BOX = "<object><name>van</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>"


def pictures(names):
    return {name: encoded(photo(number)) for number, name in enumerate(names)}


def series():
    return pictures(f"bmw_series_{model}/{n}.png" for model in (3, 5, 7) for n in range(3))


def patients():
    return pictures(f"patient{p}/{kind}/{n}.png" for p in range(5) for kind in KINDS for n in range(5))


def partly_annotated():
    files = pictures(f"JPEGImages/{n}.png" for n in range(6))
    return files | {f"Annotations/{n}.xml": f"<annotation>{BOX * (n < 2)}</annotation>".encode() for n in range(3)}


def videos():
    frames = [f"480p/{video}/{n}.png" for video in ("bear", "boat", "dog") for n in range(3)]
    files = pictures(f"JPEGImages/{frame}" for frame in frames)
    files |= {f"Annotations/{frame}": png(blocks(n, [0, 255])) for n, frame in enumerate(frames)}
    return files | {"ImageSets/2017/train.txt": b"bear\nboat\n", "ImageSets/2017/val.txt": b"dog\n"}


def converted(line):
    """Run a printed command in full, and return each key's split and class."""
    run(*words_of(line)[1:], "--size", 8, "--workers", 1, "--restart")
    return {key: row[:2] for key, row in rows_by_key(Path("out")).items()}


@pytest.mark.parametrize(
    "names",
    [
        ["bmw_series_3", "bmw_series_5"],
        ["Case Study 1", "Case Study 2"],
        ["engine_part_1", "engine_part_2"],
        ["series3", "series5"],
        ["2019", "2020"],
    ],
)
def test_classes_that_end_in_numbers_are_classes(given, names):
    given([f"{name}/{n}.jpg" for name in names for n in range(3)])
    found = Pasted(CONVERT)
    assert found.classes == tuple(names) and not found.warnings


def test_numbered_folders_that_may_be_classes_stop(given):
    names = "patient1", "patient2"
    given([f"{name}/{name}{n}.jpg" for name in names for n in ("a", "b")])
    assert [Pasted(line).classes for line in choices_of(CONVERT)][-2:] == [names, ()]


@pytest.mark.parametrize("names", [["part0", "part1"], ["shard-0-of-2", "shard-1-of-2"], ["2019-05-01", "2019-05-02"]])
def test_folders_that_only_store_a_dump_do_not_stop(given, names):
    given([f"{name}/{n}.jpg" for name in names for n in range(3)])
    assert not Pasted(CONVERT).classes


@pytest.mark.parametrize("path", ["patient{p}/{kind}/{n}.png", "{kind}/{kind}_Patient_{p}/{n}.png"])
def test_no_patient_is_in_two_splits(tmp_path, path):
    folders = {path.format(p=p, kind=kind, n=n): (p, kind) for p in range(5) for kind in KINDS for n in range(5)}
    rows = rows_by_key(pixmill.convert(write_files(tmp_path / "set", [*folders]), tmp_path / "out", workers=1).out)
    splits = {}
    for key, (split, label, _) in rows.items():
        assert label == folders[key][1]
        splits.setdefault(folders[key] if path[0] == "{" else folders[key][0], set()).add(split)
    assert {*map(frozenset, splits.values())} == {frozenset(["train"]), frozenset(["test"])}


def test_an_append_puts_a_known_patient_in_that_patients_split(tmp_path):
    out = pixmill.convert(write_files(tmp_path / "set", patients()), tmp_path / "out", workers=1).out
    later = {f"patient{p}/benign/new{n}.png": encoded(photo(100 + 10 * p + n)) for p in range(5) for n in range(4)}
    pixmill.append(write_files(tmp_path / "set", later), out, workers=1)
    assert len({(key.partition("/")[0], row[0]) for key, row in rows_by_key(out).items()}) == 5


@pytest.mark.parametrize(("name", "pack"), [("train.zip", zip_bytes), ("train.tar", tar_bytes)])
def test_a_cover_beside_an_archive_stops(given, name, pack):
    inside = pictures(f"{kind}/{n}.png" for kind in ("cat", "dog") for n in range(5))
    given({name: pack(inside), "cover.png": encoded(photo(99))})
    archive, both, loose = choices_of(CONVERT)
    assert {key: label for key, (_, label) in converted(archive).items()} == {key: key[:3] for key in inside}
    assert Pasted(both).rows.keys() == {*inside, "cover.png"} and [*Pasted(loose).rows] == ["cover.png"]


@pytest.mark.parametrize("content", [tar_bytes({"weights.bin": bytes(1 << 16)}), b"damaged" * 10_000], ids=len)
def test_a_large_archive_without_images_does_not_stop(given, content):
    given({"model.tar": content, **series()})
    assert len(Pasted(CONVERT).rows) == 9


def test_a_voc_image_without_xml_is_left_out_and_one_with_no_objects_is_a_background(given):
    given(partly_annotated())
    found = Pasted(CONVERT)
    assert sorted(found.rows) == [f"JPEGImages/{n}.png" for n in range(3)] and "left out 3 images" in found.warnings


def test_a_voc_test_split_with_no_xml_at_all_is_kept(given):
    given(partly_annotated() | {"ImageSets/Main/train.txt": "0\n1\n2\n3\n", "ImageSets/Main/test.txt": "4\n5\n"})
    assert sorted(split for split, _ in Pasted(CONVERT).rows.values()) == ["test"] * 2 + ["train"] * 3


def test_yolo_ids_that_count_from_1_stop(given):
    files = {f"labels/{n}.txt": f"{n} .5 .5 .2 .2\n" for n in (1, 2)}
    given({**files, "images/1.jpg": None, "images/2.jpg": None, "classes.txt": "van\nbus\n"})
    with pytest.raises(pixmill.SourceError, match="count from 1") as stop:
        Pasted(CONVERT)
    assert len(Pasted(*commands_in(str(stop.value))).rows) == 2
    given({"classes.txt": "background\nvan\nbus\n"})
    assert Pasted(CONVERT).rows == {"images/1.jpg": (None, "van"), "images/2.jpg": (None, "bus")}


def test_transcripts_in_a_list_stop_with_the_command_for_captions(given):
    words = ["Tiredness", "kills", "007", "short break", "1,000", "a"]
    files = pictures(f"word_{n}.png" for n in range(len(words)))
    given(files | {"gt.txt": "".join(f"{name}\t{word}\n" for name, word in zip(files, words, strict=True))})
    captions, *_, unlabelled = choices_of(CONVERT)
    run(*words_of(captions)[1:], "--split", "train", "--no-shuffle", "--workers", 1)
    assert [*pixmill.open("out").captions] == [[word] for word in words]
    assert len(Pasted(unlabelled).rows) == len(words)


def test_captions_in_text_files_stop_only_where_there_are_no_classes(given):
    given({f"p{n}.{end}": "a red van" for n in range(4) for end in ("jpg", "txt")})
    assert ["--task captions" in line for line in choices_of(CONVERT) if Pasted(line).rows] == [True, False]
    given({f"{kind}/q{n}.{end}": "a red van" for kind in "ab" for n in range(4) for end in ("jpg", "txt")})
    assert Pasted(CONVERT).classes == ("a", "b")


def test_before_and_after_folders_stop_with_a_command_for_the_masks(given):
    names = [f"{split}/{{}}/{split}_{n}.png" for split, count in (("train", 4), ("test", 2)) for n in range(count)]
    files = pictures(name.format(time) for name in names for time in "AB")
    given(files | {name.format("masks"): png(blocks(n, [0, 255])) for n, name in enumerate(names)})
    before, after, as_classes = choices_of(CONVERT)
    for line in before, after:
        found = Pasted(line)
        assert found.classes == ("background", "foreground")
        assert {name: split for name, (split, _) in found.rows.items()} == {
            name.rpartition("/")[2]: name.partition("/")[0] for name in names
        }
    assert Pasted(as_classes).classes == ("A", "B")


def test_lists_of_videos_give_the_splits(given):
    given(videos())
    found = Pasted(f"{CONVERT} --task masks")
    assert not found.warnings
    assert {name: split for name, (split, _) in found.rows.items()} == {
        name: "val" if "dog" in name else "train" for name in videos() if name.startswith("JPEG")
    }


def test_lists_of_splits_that_name_no_image_stop(given):
    given(partly_annotated() | {"ImageSets/Main/train.txt": "img_0\nimg_1\n", "ImageSets/Main/val.txt": "img_2\n"})
    assert len(Pasted(*choices_of(CONVERT, least=1)).rows) == 3


def test_split_folders_are_not_pooled_for_a_stray_folder_beside_them(given):
    names = ["train/a/p1.jpg", "train/b/p2.jpg", "test/a/p3.jpg", "extra/p4.jpg"]
    given({**dict.fromkeys(names), "t.csv": "file,label\np1.jpg,a\np2.jpg,b\np3.jpg,a\n"})
    found = [Pasted(line).rows["test/a/p3.jpg"] for line in choices_of(f"{CONVERT} --labels set/t.csv")]
    assert found == [("test", "a"), (None, "a")]


def test_parquet_subsets_are_not_joined_unasked(given, tmp_path):
    pa, pq = map(pytest.importorskip, ["pyarrow", "pyarrow.parquet"])
    for subset in "cropped", "full":
        (tmp_path / "set" / subset).mkdir(parents=True)
        for split in "train", "test":
            table = pa.table({"image": [encoded(photo(1))], "label": [0], "id": [f"{subset}_{split}"]})
            pq.write_table(table, tmp_path / "set" / subset / f"{split}-00000-of-00001.parquet")
    found = [pixmill.inspect(words_of(line)[2:-1]).splits for line in choices_of(CONVERT)]
    assert found == [{"train": n, "test": n} for n in (1, 1, 2)]


def stored(out):
    splits = {split: pixmill.open(out, split) for split in Manifest.read(out).splits}
    return {split: ([*ds.keys], ds.labels.tolist(), ds.classes) for split, ds in splits.items()}


def cover():
    return {"train.zip": zip_bytes(series()), "cover.png": encoded(photo(99))}


def years():
    return pictures(f"{year}/{n}.png" for year in (2019, 2020) for n in range(2))


def versions():
    return pictures(f"{size}/{n}.png" for size in ("HR", "LR") for n in range(5))


def pedestrians():
    masks = {f"PedMasks/{n}_mask.png": png(blocks(n, [0, 1, 2])) for n in range(4)}
    return pictures(f"PNGImages/{n}.png" for n in range(4)) | masks


def classes_from(pattern):
    return {"images": pattern, "targets": {"label": {"kind": "class", "from": "{class}"}}}


def files_for(kind, **keys):
    return {"images": "JPEGImages/{name:**}.png", "targets": {kind: {"kind": kind, **keys}}}


OLDER_READINGS = {
    series: {"images": "**"},
    patients: classes_from("*/{class}/*"),
    partly_annotated: files_for("boxes", format="voc", file="Annotations/{name}.xml", missing="background"),
    videos: files_for("masks", file="Annotations/{name}.png"),
    pedestrians: {**files_for("masks", file="PedMasks/{name}_mask.png"), "images": "PNGImages/{name}.png"},
    cover: {"images": "*"},
    years: {"images": "**"},
    versions: classes_from("{class}/*"),
}
"""How release 0.2.0 read each source."""


@pytest.mark.parametrize("build", OLDER_READINGS)
def test_a_dataset_without_a_description_is_appended_to_as_it_was_read(tmp_path, build):
    source, out = write_files(tmp_path / "set", build()), tmp_path / "out"
    as_older_release({"root": source, **OLDER_READINGS[build]}, out, size=8)
    before = stored(out)
    assert not pixmill.convert(
        source, out, size=8, task="masks" if build in (videos, pedestrians) else None, workers=1
    ).written
    appended = pixmill.append(source, out, sync=True, workers=1).appended
    assert (appended.added, appended.moved, appended.vanished) == (0, 0, 0)
    assert stored(out) == before
