"""Descriptions that users write: what they can say, what they are told, and what is stored of them."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

import pixmill
from making import encoded, photo, rows_by_key, run, sums, write_files
from masking import blocks, png
from pixmill import SourceError, UsageError
from pixmill.sources.description.patterns import Pattern, escape
from pixmill.sources.description.syntax import from_yaml, to_yaml
from pixmill.sources.proposers.presets import presets
from sources.packing import Scanned, as_older_release, saved, zip_bytes
from sources.pasting import Pasted

CONVERT = "pixmill convert set out"
MANUAL = (Path(__file__).parents[2] / "docs/sources.md").read_text("utf-8")
BY_FOLDER = 'images: "{class}/*"\ntargets:\n  label: {kind: class, from: "{class}"}\n'
MASK = png(blocks(0, (0, 255)))
REST = png(blocks(0, (255, 0)))
EXAMPLES = [
    (
        ["train/cat/p1_a.jpg", "train/dog/p2_a.jpg", "test/cat/p3_a.jpg"],
        {},
        [("train", "cat"), ("train", "dog"), ("test", "cat")],
    ),
    (
        ["scans/p1/left.png", "scans/p1/right.png", "scans/p2/left.png"],
        {"grades.csv": "patient,eye,grade,fold\np1,left,0,0\np1,right,2,0\np2,left,1,3\n"},
        [("val", "healthy"), ("val", "severe"), ("train", "mild")],
    ),
    (
        ["frames/a/0.jpg", "frames/a/1.jpg", "frames/b/0.jpg"],
        {"lists/train.txt": "a\n", "lists/val.txt": "b\n", "labels/a/0_mask.png": MASK, "labels/a/0_mask2.png": REST},
        [("train",), ("train",), ("val",)],
    ),
    (
        ["train/a.jpg", "train/b.jpg"],
        {"train.csv": "ImageId,ClassId,EncodedPixels\na.jpg,1,3 4\n"},
        [(None,), (None,)],
    ),
]
"""For each example in the manual: its images, its other files, and each image's split and class."""


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_the_manuals_examples_work_as_printed(given, number):
    images, others, wanted = EXAMPLES[number]
    texts = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    assert len(texts) == len(EXAMPLES)
    given({**dict.fromkeys(images), **others, "pixmill.yaml": texts[number]})
    rows = Pasted(CONVERT).rows
    assert len(rows) == len(images) and [rows[name][: len(wanted[0])] for name in images] == wanted


def test_the_manual_lists_every_preset():
    assert [preset.name for preset in presets() if f"| {preset.name} |" not in MANUAL] == []


def test_cityscapes_has_its_benchmarks_classes_and_no_dummy_test_masks(given):
    files = {}
    for split in "train", "val", "test":
        files[f"leftImg8bit/{split}/ulm/{split}_1_leftImg8bit.png"] = encoded(photo(len(split)))
        files[f"gtFine/{split}/ulm/{split}_1_gtFine_labelIds.png"] = png(blocks(0, (0, 1, 7, 26)))
    summary = pixmill.convert(given(files), "out", size=(48, 40), workers=1)
    assert summary.splits == {"train": 1, "val": 1} and len(summary.classes) == 19
    assert {*pixmill.open("out", "val").masks[0].ravel()} == {0, 13, 255}


def test_ade20k_ignores_its_label_0(given):
    files = {
        "images/training/a.jpg": encoded(photo(0), "JPEG"),
        "annotations/training/a.png": png(blocks(0, (0, 1, 2))),
    }
    pixmill.convert(given({**files, "objectInfo150.txt": "Idx\tName\n"}), "out", size=(48, 40), workers=1)
    mask, stated = pixmill.open("out").masks[0], blocks(0, (0, 1, 2))
    assert ((mask == 255) == (stated == 0)).all() and (mask[stated > 0] == stated[stated > 0] - 1).all()


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('\nimages: "{class}/*.png"', r"line 2: no image(?s:.*)wanted +\{class\}/\*.png\n +there is +cat/1.jpg"),
        ("images: {class}/*.jpg", "line 1: is not valid YAML.*put quotes"),
        ('images: "**"\nsplits: train', "line 2: .*did you mean `split`"),
        ('images: "**"\ngroup: "{patient}"', 'line 2: no pattern or earlier table gives "{patient}"'),
        ('images: "{a}/*"\n\nsplit: "{a}"', 'line 3: "(cat|dog)", from .* is not train'),
        ('images: "{a}/*"\nsplit: {from: "{a}", map: {cat: train}}', 'line 2: "dog".* is not in the `map`'),
        ('images: "**"\nimages: "*"', "line 2: has the key .* twice"),
        ('images: "**"\ntables: {t: {file: s.csv, image: file}}', r"line 2: no file(?s:.*)there is +t.csv"),
        ('images: "**"\ntables: {t: {file: t.csv, image: file}}\ngroup: "{t.site}"', 'has no column "site"'),
        ('images: "**"\ntargets:\n  m: {kind: masks, file: "{stem}.png"}', r"line 3: no image has(?s:.*)there is"),
        ("images: !!python/object/apply:os.mkdir [made]", "line 1: has a YAML alias or tag"),
        ('key: &a "x"\nimages: *a', "line 2: has a YAML alias or tag"),
        ("images: " + "[" * 2000 + "]" * 2000, "nests deeper than 16"),
        ("# padding\n" * 120_000, "1 MiB|larger"),
        ('images: "' + "*a" * 40 + '"', "over 32 names and wildcards"),
        ('images: "**"\ngroup: {from: "{stem}", regex: "(a+)+b"}', "line 2: .*could take for ever"),
        ('images: "../**"', "line 1: .* leaves the root"),
        ('root: ..\nimages: "**"', "line 1: .* lies outside the source"),
    ],
    ids=lambda text: text[-30:],
)
def test_an_error_names_its_line_and_cause(given, text, told):
    given({"cat/1.jpg": None, "dog/2.jpg": None, "t.csv": "file,label\n1.jpg,a\n2.jpg,b\n", "pixmill.yaml": text})
    with pytest.raises(SourceError, match=told):
        Pasted(CONVERT)
    assert not Path("made").exists()


def test_many_wildcards_take_no_exponential_time():
    assert Pattern("*a" * 30 + "b").match("a" * 250) is None
    assert Pattern("**/a/" * 15 + "b").match("a/" * 90 + "c") is None


def test_a_template_leaves_its_root_only_when_allowed(given):
    text = 'images: "*.png"\ntargets: {t: {kind: captions, file: "../texts/{stem}.txt"}}'
    given({"1.png": encoded(photo(1)), "../texts/1.txt": "a secret", "pixmill.yaml": text})
    with pytest.raises(SourceError, match=r"line 2: .*--allow-outside"):
        Pasted(CONVERT)
    pixmill.convert("set", "out", allow_outside=True, workers=1)
    assert [*pixmill.open("out").captions] == [["a secret"]]


def test_values_keep_their_text_in_maps_and_cells(given):
    texts = ["007", "no", "1.0", "1e3", "null", "0x1F", "1_000"]
    pairs = ", ".join(f"{old}: {new}" for old, new in zip(texts, reversed(texts), strict=True))
    rows = "".join(f"{n}.jpg,{text}\n" for n, text in enumerate(texts))
    given({**{f"{n}.jpg": None for n in range(len(texts))}, "t.csv": f"file,kind\n{rows}"})
    start = 'images: "*"\ntables: {t: {file: t.csv, image: file}}\ntargets:\n  label: {kind: class, from: "{t.kind}"'
    for end, wanted in (
        ("}", texts),
        (f", map: {{{pairs}}}}}", texts[::-1]),
        (f", classes: [{', '.join(texts)}]}}", texts),
    ):
        given({"pixmill.yaml": start + end})
        assert [label for _, (_, label) in sorted(Pasted(CONVERT).rows.items())] == wanted


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("  ", "\t").encode(),
    ],
)
def test_it_does_not_matter_how_a_description_was_saved(given, save):
    given({"chat/1.jpg": None, "été/2.JPG": None, "pixmill.yaml": save(BY_FOLDER.replace("*", "*.jpg"))})
    assert Pasted(CONVERT).rows == {"chat/1.jpg": (None, "chat"), "été/2.JPG": (None, "été")}


@for_all(st.text(st.characters(exclude_categories=["Cs"]), max_size=12))
def test_any_text_survives_being_printed(text):
    description = {"images": text, "tables": {text: [text, {"k": text}]}}
    assert from_yaml(to_yaml(description), "d") == description


@for_all(st.text("ab{}*?[].: ", min_size=1, max_size=8))
def test_an_escaped_name_matches_itself(name):
    assert Pattern(f"x/{escape(name)}").match(f"x/{name}") == {}


def test_a_file_a_folder_and_a_dict_give_the_same_dataset(tmp_path):
    source = write_files(tmp_path / "set", ["2019/a/1.png", "2019/b/2.png", "2020/a/3.png"])
    text = BY_FOLDER.replace("/*", "/*/*")
    sources = [
        saved(tmp_path / "elsewhere/mine.yml", f"root: ../set\n{text}"),
        {"root": source, "images": "{class}/*/*", "targets": {"label": {"kind": "class", "from": "{class}"}}},
        saved(source / "pixmill.yaml", text).parent,
    ]
    outs = [pixmill.convert(each, tmp_path / f"out{n}", workers=1).out for n, each in enumerate(sources)]
    assert len({sums(out) for out in outs}) == 1 and pixmill.open(outs[0]).classes == ["2019", "2020"]
    assert tmp_path.name not in (outs[1] / "manifest.json").read_text()


def test_a_root_may_be_an_archive(tmp_path):
    saved(tmp_path / "a.zip", zip_bytes({"cat/1.jpg": b"1", "dog/2.jpg": b"2"}))
    found = Scanned(saved(tmp_path / "d.yaml", f"root: a.zip\n{BY_FOLDER}"))
    assert found.labels == {"cat/1.jpg": "cat", "dog/2.jpg": "dog"} and found.contents["dog/2.jpg"] == b"2"


def test_the_printed_description_gives_the_same_files(tmp_path):
    source = write_files(tmp_path / "set", [f"top/{split}/{n}.png" for split in ("train", "val") for n in range(4)])
    rows = "".join(f"{split}/{n}.png;{'ab'[n % 2]};s{n}\n" for split in ("train", "val") for n in range(4))
    flags = "--labels", saved(tmp_path / "t.csv", f"file;kind;site\n{rows}"), "--label-column", "kind"
    description = saved(tmp_path / "far/away.yaml", run("inspect", source, "--describe", *flags).stdout)
    run("convert", source, tmp_path / "guessed", *flags, "--workers", 1)
    run("convert", description, tmp_path / "described", "--workers", 1)
    arrays = [
        [line for line in sums(tmp_path / out).splitlines() if ".npy" in line] for out in ("guessed", "described")
    ]
    assert arrays[0] and arrays[0] == arrays[1]
    assert tmp_path.parent.name not in json.dumps(
        json.loads((tmp_path / "guessed/manifest.json").read_text())["description"]
    )


def test_where_a_run_would_stop_a_draft_is_printed_with_the_error(given):
    given([f"{size}/{n}.png" for size in ("HR", "LR") for n in range(5)])
    done = run("inspect", "set", "--describe")
    assert done.returncode and "may be versions" in done.stderr and done.stdout.startswith("# A draft")
    assert Scanned(saved(Path("d.yaml"), done.stdout)).labels


def test_an_append_replays_the_stored_description(tmp_path):
    source = write_files(tmp_path / "set", ["x/cat_1.png", "x/dog_1.png", "y/cat_2.png"])
    description = {"root": source, "images": "*/{class}_*", "targets": {"label": {"kind": "class", "from": "{class}"}}}
    out = pixmill.convert(description, tmp_path / "out", workers=1).out
    write_files(source, {"z/dog_3.png": encoded(photo(8))})
    write_files(tmp_path / "later", {"w/cat_4.png": encoded(photo(9))})
    assert [pixmill.append(tmp_path / name, out, workers=1).appended.added for name in ("set", "later")] == [1, 1]
    assert all(label == key[2:5] for key, (_, label, _) in rows_by_key(out).items())


def test_an_older_dataset_whose_labels_no_proposal_gives_stops_an_append(tmp_path):
    source = write_files(tmp_path / "set", ["x/cat_1.png", "x/dog_1.png", "y/cat_2.png"])
    description = {"root": source, "images": "*/{class}_*", "targets": {"label": {"kind": "class", "from": "{class}"}}}
    out = as_older_release(description, tmp_path / "out")
    write_files(source, {"y/dog_3.png": encoded(photo(8))})
    with pytest.raises(SourceError, match="older pixmill"):
        pixmill.append(source, out, workers=1)
    assert pixmill.append(description, out, workers=1).appended.added == 1


def test_several_targets_are_all_read_unless_one_is_chosen(given):
    given({"a/1.jpg": None, "b/2.jpg": None, "pixmill.yaml": BY_FOLDER + '  text: {kind: captions, from: "{stem}"}'})
    assert Pasted(CONVERT).further == ["text"]
    assert not Pasted(f"{CONVERT} --task class").further
    assert Pasted(f"{CONVERT} --task class").classes == ("a", "b")


def test_a_flag_that_a_description_replaces_is_refused(given):
    given({"a/1.jpg": None, "pixmill.yaml": BY_FOLDER})
    with pytest.raises(UsageError, match="--label-pattern"):
        Pasted(f"{CONVERT} --label-pattern a")
