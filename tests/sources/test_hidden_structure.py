"""Sources that look like class folders and are more: each stops, or keeps its patients whole."""

import re
from collections import defaultdict

import pytest

import pixmill
from making import encoded, photo, rows_by_key, run, write_files
from masking import blocks, png
from sources.pasting import Pasted, choices_of, commands_in
from systems import words_of

CONVERT = "pixmill convert set out"
KINDS = "benign", "tumour"
IMAGES = [f"a{n}.png" for n in range(6)]


def test_classes_above_two_levels_of_folders_stop_and_offer_each_level(given):
    people = {"benign": ["k17", "m40"], "tumour": ["b52", "x09"]}
    given(f"{top}/{who}/{zoom}/{who}{zoom}.png" for top in people for who in people[top] for zoom in ("near", "far"))
    choices = choices_of(CONVERT)
    assert {len(Pasted(choice).classes) for choice in choices} == {2, 4, 8}
    assert any("--group-by" in choice for choice in choices)


def test_classes_above_folders_of_ids_stop(given):
    given(f"{way}/{way[-3:]}x{k}.png" for way in ("ill/a2254", "ill/b2996", "well/c1413", "well/d2773") for k in "ab")
    assert any("--group-by" in choice for choice in choices_of(CONVERT))


def test_masks_that_are_named_unlike_their_images_are_no_class(given):
    given([*(f"face-img/{n}.jpg" for n in range(3)), *(f"face-mask-anno/{n:05}_hair.png" for n in range(3))])
    with pytest.raises(pixmill.SourceError, match="may hold the masks of"):
        Pasted(CONVERT)


def test_classes_above_one_level_of_folders_are_plain(given):
    given(f"{way}/{way[-3:]}{n}.png" for way in ("cat/manx", "cat/rex", "dog/pug", "dog/husky") for n in range(2))
    assert Pasted(CONVERT).classes == ("cat", "dog")


@pytest.mark.parametrize("form", ["patient_00{0}_node_{0}", "000{0}_001_S6_00100_L"])
def test_folders_named_like_records_are_classes_only_if_asked(given, form):
    given(f"{form.format(n)}/shot{n}{k}.png" for n in range(3) for k in "ab")
    assert {len(Pasted(choice).classes) for choice in choices_of(CONVERT)} == {0, 3}


@pytest.mark.parametrize("folder", ["", "scenes/"])
def test_a_table_about_one_folder_alone_puts_the_others_in_doubt(given, folder):
    rows = "".join(f"{name};{n};2;{20 + n};{30 + n};{n % 2}\n" for n, name in enumerate(IMAGES))
    crops = [f"{label}/c{label}{n}.png" for label in ("stop", "yield") for n in range(2)]
    given({**dict.fromkeys([*crops, *(folder + name for name in IMAGES)]), "gt.txt": rows})
    with pytest.raises(pixmill.SourceError, match="one folder alone"):
        Pasted(CONVERT)
    assert {"stop", "yield"} <= {*Pasted(f"{CONVERT} --layout classes").classes}


@pytest.mark.parametrize(
    ("header", "cell", "flags"),
    [
        ("image", "", ""),
        ("image,label", ",", ""),
        ("image,label", ",NaN", ""),
        ("image,kind", ",", ""),
        ("image,kind", ",", "--label-column kind"),
        ("image,label", ",", "--task class"),
    ],
)
def test_a_table_of_labels_that_gives_none_stops(given, header, cell, flags):
    given({**dict.fromkeys(IMAGES), "t.csv": header + "".join(f"\n{name}{cell}" for name in IMAGES)})
    with pytest.raises(pixmill.SourceError, match=r"t\.csv: its label column is"):
        Pasted(f"{CONVERT} --labels set/t.csv {flags}")
    assert len(Pasted(f"{CONVERT} --labels set/t.csv --label-column none").rows) == len(IMAGES)


def test_slices_counted_after_their_folders_are_not_split_at_random(tmp_path):
    stems = [f"scan_{490 + p}/scan_{490 + p}_{n}" for p in range(5) for n in (1, 2, 10, 11)]
    files = {f"{stem}.png": encoded(photo(n), "PNG") for n, stem in enumerate(stems)}
    source = write_files(tmp_path / "set", files | {f"{stem}_mask.png": png(blocks(0, (0, 255))) for stem in stems})
    with pytest.raises(pixmill.SourceError, match=re.escape("^(.*)/")):
        pixmill.convert(source, tmp_path / "out", size=16, workers=1, task="masks")
    pixmill.convert(source, tmp_path / "out", size=16, workers=1, task="masks", group_by="^(.*)/")
    train, test = ({key[:8] for key in pixmill.open(tmp_path / "out", split).keys} for split in ("train", "test"))
    assert test and not train & test


def test_lines_of_numbers_below_names_are_a_table(tmp_path):
    listed = "a0.png\n2\n0 0 8 8 1 \n8 4 8 4 0 \na1.png\n0\n0 0 0 0 0 \na2.png\n1\n4 4 8 8 0 \n"
    description = """
images: {train: "*.png"}
tables: {t: {file: gt.txt, columns: [image, x, y, w, h, blur], image: image}}
targets: {faces: {kind: boxes, format: xywh, from: ["{t.x}", "{t.y}", "{t.w}", "{t.h}"], class: face}}
"""
    files = {name: encoded(photo(n, (16, 16)), "PNG") for n, name in enumerate(IMAGES[:3])}
    source = write_files(tmp_path / "set", files | {"gt.txt": listed.encode(), "pixmill.yaml": description.encode()})
    pixmill.convert(source, tmp_path / "out", size=16, workers=1)
    ds = pixmill.open(tmp_path / "out", "train")
    assert {key: (ds.field("faces", n)[:, 1:] * 16).round().tolist() for n, key in enumerate(ds.keys)} == {
        "a0.png": [[4, 4, 8, 8], [12, 6, 8, 4]],
        "a1.png": [],
        "a2.png": [[8, 8, 8, 8]],
    }


def test_one_fields_pictures_are_no_orphans_of_another(given):
    targets = ", ".join(f'im{n}: {{kind: image, file: "{{folder}}/im{n}.png"}}' for n in (2, 3))
    files = {f"{clip}/im{n}.png": encoded(photo(n), "PNG") for clip in "ab" for n in (1, 2, 3)}
    given(files | {"pixmill.yaml": f'images: "*/im1.png"\ntargets: {{{targets}}}'})
    assert not Pasted(CONVERT).warnings


def splits_by(out, group):
    found = defaultdict(set)
    for key, (split, *_) in rows_by_key(out).items():
        found[group(key)].add(split)
    return found


def test_slices_that_begin_with_their_subject_stop_and_can_be_kept_whole(tmp_path):
    names = [f"{KINDS[p % 2]}/OAS1_{p:04}_MR1_mpr-{m}_{n}.png" for p in range(10) for m in (1, 2) for n in range(9)]
    source = write_files(tmp_path / "set", names)
    with pytest.raises(pixmill.SourceError, match='numbered after "OAS1_0000"') as stop:
        pixmill.convert(source, tmp_path / "out", workers=1)
    run(*words_of(commands_in(str(stop.value))[0])[1:])
    splits = splits_by(tmp_path / "out", lambda key: key.split("_")[1])
    assert sorted(map(len, splits.values())) == [1] * 10 and set().union(*splits.values()) == {"train", "test"}


def test_a_series_is_found_in_a_large_folder(given):
    given(f"scan{p:04}_{n}.png" for p in range(900) for n in range(5))
    assert "--group-by" in choices_of(CONVERT)[0]


def test_views_of_objects_stop_with_a_command_for_their_classes(given):
    given(f"obj{k}__{angle}.png" for k in range(1, 8) for angle in (0, 5, 10))
    assert [len(Pasted(choice).classes) for choice in choices_of(CONVERT)] == [0, 7, 0]


@pytest.mark.parametrize(
    "form",
    [
        "n{c:08}/n{c:08}_{n}.JPEG",
        "kind{c}x/IMG-20190{c}0{n}-WA000{k}.jpg",
        "kind{c}x/{n}{c}{k}_100.jpg",
        "kind{c}x/{n}0{c}_{c}{k}{n}7.jpg",
    ],
    ids=["the class leads", "a date leads", "the size follows", "no counter follows"],
)
def test_ordinary_numbered_names_are_no_series(given, form):
    given(form.format(c=c, n=n, k=k) for c in range(7) for n in range(1, 10) for k in range(4))
    assert len(Pasted(CONVERT).classes) == 7


def test_a_tables_patients_stay_in_one_split(tmp_path):
    files = {f"i{n}.png": encoded(photo(n)) for n in range(40)}
    rows = "".join(f"PAT_{n % 10},{KINDS[n % 2]},{name}\n" for n, name in enumerate(files))
    source = write_files(tmp_path / "set", files | {"meta.csv": f"patient_id,diagnostic,img_id\n{rows}".encode()})
    assert pixmill.convert(source, tmp_path / "out", workers=1).classes == [*KINDS]
    splits = splits_by(tmp_path / "out", lambda key: int(key[1:-4]) % 10)
    assert sorted(map(len, splits.values())) == [1] * 10 and set().union(*splits.values()) == {"train", "test"}


def test_patients_above_numbered_classes_are_offered_only_whole(given):
    given(f"{patient}/{c}/{patient}x{c}.png" for patient in (8863, 8864, 9022) for c in (0, 1))
    assert ["--group-by" in line for line in choices_of(CONVERT) if Pasted(line).classes == ("0", "1")] == [True]


def test_versions_whose_names_begin_with_the_originals_stop(given):
    given(form.format(n) for form in ("clear/{}.png", "hazy/{}_1_0.97.png", "hazy/{}_2_0.81.png") for n in range(1, 9))
    *alone, together = choices_of(CONVERT)
    assert {re.search(words_of(together)[-1], key)[1] for key in Pasted(together).rows} == {*"12345678"}
    assert len(Pasted(alone[0]).rows) == 8


def test_images_that_differ_only_in_their_extension_stop(given):
    given(f"{room}/{n}.{ending}" for room in ("hall", "study") for n in range(4) for ending in ("jpg", "png"))
    with pytest.raises(pixmill.SourceError, match="mask or depth map") as stop:
        Pasted(CONVERT)
    assert len(Pasted(*commands_in(str(stop.value))).rows) == 16


def test_the_last_column_of_a_list_takes_the_rest_of_the_line(tmp_path):
    texts = ["A", '"', "M Ps", "end."]
    listed = "".join(f"a{n} ok {text[0]} {text}\n" for n, text in enumerate(texts))
    description = """
images: {train: "*.png"}
tables: {t: {file: words.txt, columns: [id, state, tag, text], image: id}}
targets: {text: {kind: captions, from: "{t.text}"}}
"""
    files = {name: encoded(photo(n)) for n, name in enumerate(IMAGES[:4])}
    source = write_files(tmp_path / "set", files | {"words.txt": listed.encode(), "pixmill.yaml": description.encode()})
    assert not pixmill.inspect(source).ignored
    pixmill.convert(source, tmp_path / "out", workers=1, shuffle=False)
    assert [*pixmill.open(tmp_path / "out").captions] == [[text] for text in texts]


def test_other_maps_beside_the_masks_are_no_masks_without_an_image(given):
    files = {f"f{n}{end}.png": png(blocks(n, (0, 255))) for n in range(3) for end in ("", "_mask", "_overlay")}
    description = 'images: "f{n:d}.png"\nexclude: "*_overlay.png"\ntargets: {m: {kind: masks, file: "f{n}_mask.png"}}'
    given(files | {"pixmill.yaml": description})
    assert not Pasted(CONVERT).warnings


@pytest.mark.parametrize(
    "forms",
    [
        ["{c}/S{p:03}_004_0000001{p}.png", "{c}/S{p:03}_004_0000002{p}.png"],
        ["{c}/{p:03}.png", "{c}/cropped/{p:03}_01.png", "{c}/cropped/{p:03}_02.png"],
        ["{c}/img_{p}_jpg.rf.{p}a1.png", "{c}/img_{p}_jpg.rf.{p}b2.png"],
    ],
    ids=["frames", "crops", "augmented copies"],
)
def test_a_few_images_of_one_id_stay_in_one_split(tmp_path, forms):
    ids = {form.format(c=KINDS[p % 2], p=p): p for p in range(20) for form in forms}
    source = write_files(tmp_path / "set", [*ids])
    assert pixmill.convert(source, tmp_path / "out", workers=1).classes == [*KINDS]
    splits = splits_by(tmp_path / "out", ids.get)
    assert sorted(map(len, splits.values())) == [1] * 20 and set().union(*splits.values()) == {"train", "test"}


def test_a_class_whose_letter_is_in_its_splits_word(given):
    given(files := {f"{s}{c}/{s}{c}x{n}.jpg": (s, c) for s in ("train", "test") for c in "AB" for n in range(2)})
    assert Pasted(CONVERT).rows == files


@pytest.mark.parametrize(
    ("forms", "message"),
    [
        (["{c}/{c}_{n}_crop.png", "{c}/{c}_{n}_depthcrop.png"], "may be masks or depth maps"),
        (["norain-{c}{n}.png", "rainy/rain-{c}{n}.png"], 'only the class "rainy"'),
        (["CAT_0{k}/{c}{n}.jpg", "CAT_0{k}/{c}{n}.jpg.cat"], "may hold the labels"),
    ],
)
def test_folders_that_hide_maps_versions_or_labels_stop(given, forms, message):
    given(form.format(c=c, k=k, n=n) for form in forms for k, c in enumerate(KINDS) for n in range(4))
    with pytest.raises(pixmill.SourceError, match=message):
        Pasted(CONVERT)
    assert Pasted(f"{CONVERT} --layout classes").classes


def test_a_file_of_values_may_part_them_with_spaces_and_lines(tmp_path):
    files = {"a.png": encoded(photo(0)), "a.pose": b"1 0.5 \n\n-2\t3e1\n"}
    description = {"images": {"train": "*.png"}, "targets": {"pose": {"kind": "values", "file": "{stem}.pose"}}}
    pixmill.convert({"root": write_files(tmp_path / "set", files), **description}, tmp_path / "out", workers=1)
    assert pixmill.open(tmp_path / "out").targets.tolist() == [[1, 0.5, -2, 30]]


def test_lists_that_test_on_other_folders_than_they_train_on_stop(given):
    splits = {
        f"{kind}/{kind}{n}.jpg": "train" if kind == "base" else "test"
        for kind in ("base", "blur", "tilt")
        for n in "ab"
    }
    lists = {f"{own}.txt": "\n".join(name for name in splits if splits[name] == own) for own in ("train", "test")}
    given(dict.fromkeys(splits) | lists)
    as_classes, unlabelled = map(Pasted, choices_of(CONVERT))
    assert as_classes.rows == {name: (split, name[:4]) for name, split in splits.items()}
    assert unlabelled.rows == {name: (split, None) for name, split in splits.items()}
