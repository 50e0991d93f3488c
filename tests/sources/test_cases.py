"""Kinds of source that were once misread: what each gives by default, and by a short description."""

import re
from collections import Counter
from functools import partial

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import encoded, photo, rows_by_key, write_files
from masking import blocks, png
from pixmill.store.manifest import Manifest
from sources.packing import zip_bytes

CASES = {}
BY_FOLDER = 'images: "{class}/*"\ntargets: {label: {kind: class, from: "{class}"}}'
BY_NAME = 'images: "images/{name}.*"\ntargets: {mask: {kind: masks, file: "masks/{name}.png"%s}}'
BINARY = ["background", "foreground"]
BOX = "<object><name>van</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>"
WORDS = ["Tiredness", "kills", "A", "007", "7", "NA", "short break", '"could', 'save"', "#1", "a", "1,000"]


def case(description, classes, rows, stop=None, flags=None, needs=None):
    """Without flags, the run stops with the words `stop`, if any. With `flags`, it gives what the description does.

    `rows` is a number, or one for each split. `needs` are flags about pixels, which no description states.
    """
    return lambda build: CASES.setdefault(build.__name__, (build, description, classes, rows, stop, flags, needs))[0]


def pictures(names, size=(48, 40)):
    return {name: encoded(photo(n, size), "JPEG" if name.endswith("jpg") else "PNG") for n, name in enumerate(names)}


def masks(names, values=(0, 255), size=(48, 40)):
    return {name: png(blocks(n, values, size)) for n, name in enumerate(names)}


def each(form, *lists):
    return (
        [form]
        if not lists
        else [name for item in lists[0] for name in each(form.replace("?", str(item), 1), *lists[1:])]
    )


@case(
    'images: "*/Imgs/{name}.jpg"\ntargets: {mask: {kind: masks, file: "{folder}/{name}.png"}}',
    BINARY,
    8,
    stop="also has masks",
    flags={"task": "masks"},
)
def masks_beside_with_same_stem():
    stems = [
        f"MT_{kind}/Imgs/exp_num_{3667 + 100 * n + i}" for n, kind in enumerate(["Crack", "Free"]) for i in range(4)
    ]
    return pictures(f"{stem}.jpg" for stem in stems) | masks(f"{stem}.png" for stem in stems)


@case(
    """images: {train: "imagesTr/{name}_0000.png", test: "imagesTs/{name}_0000.png"}
targets:
  mask: {kind: masks, file: ["labelsTr/{name}.png", "labelsTs/{name}.png"], classes: dataset.json}""",
    ["background", "road"],
    {"train": 3, "test": 2},
    flags={},
)
def nnunet_channel_suffix():
    names = [*each("Tr/img-?", "123"), *each("Ts/img-?", "78")]
    files = pictures(each("images?_0000.png", names)) | masks(each("labels?.png", names), (0, 1))
    return files | {"dataset.json": b'{"labels": {"background": 0, "road": 1}, "numTraining": 3}'}


@case(
    """images: "{kind}/images/{name}.png"
targets: {mask: {kind: masks, file: "{kind}/masks/{name}.png", resize: true}}""",
    BINARY,
    6,
    stop="also has masks",
    flags={"task": "masks"},
)
def masks_at_another_scale():
    names = [f"{kind}/?/{kind}-{n}.png" for kind in ("COVID", "Normal") for n in range(3)]
    files = pictures((name.replace("?", "images") for name in names), (38, 38))
    return files | masks((name.replace("?", "masks") for name in names), size=(32, 32))


@case(
    """images: {train: "train_images/*"}
tables: {runs: {file: train.csv, image: ImageId}}
targets:
  mask: {kind: masks, format: rle, from: "{runs.EncodedPixels}", class: "{runs.ClassId}", missing: background}""",
    ["background", "1", "2"],
    {"train": 6},
    stop="run lengths",
    flags={"task": "masks"},
)
def run_lengths_in_a_table():
    rows = "".join(f"000{n}c.jpg,{n % 2 + 1},{n * 16 + 3} 6 {n * 16 + 19} 6\n" for n in range(4))
    files = pictures([*each("train_images/000?c.jpg", range(6)), "test_images/00f.jpg"], (16, 16))
    return files | {"train.csv": f"ImageId,ClassId,EncodedPixels\n{rows}0003c.jpg,1,200 4\n".encode()}


@case(
    """images: "JPEGImages/480p/{video}/{frame}.jpg"
tables:
  lists: {file: "ImageSets/2017/{split}.txt", columns: [video], match: {video: "{video}"}}
split: "{lists.split}"
targets: {mask: {kind: masks, file: "Annotations/480p/{video}/{frame}.png"}}""",
    ["0", "1", "2"],
    {"train": 6, "val": 3},
    stop="also has masks",
    flags={"task": "masks"},
)
def masks_with_lists_of_videos():
    frames = each("480p/?/0000?", ["bear", "boat", "dog"], range(3))
    files = pictures(each("JPEGImages/?.jpg", frames)) | masks(each("Annotations/?.png", frames), (0, 1, 2))
    return files | {"ImageSets/2017/train.txt": b"bear\nboat\n", "ImageSets/2017/val.txt": b"dog\n"}


@case(
    """images: "{split}/A/{name}.png"
split: "{split}"
targets:
  change: {kind: masks, file: "{split}/label/{name}.png", classes: [background, change]}
  after: {kind: image, file: "{split}/B/{name}.png"}""",
    ["background", "change"],
    {"train": 4, "test": 2},
    flags={},
)
def before_and_after_folders():
    names = [*each("train/{}/train_?.png", range(4)), *each("test/{}/test_?.png", range(2))]
    return pictures(name.format(time) for name in names for time in "AB") | masks(
        name.format("label") for name in names
    )


@case('images: "DIV2K_{split}_HR/*"\nsplit: "{split}"', [], {"train": 4, "val": 2}, flags={})
def resolutions_below_split_names():
    ids = [*(("train", n) for n in range(1, 5)), ("valid", 801), ("valid", 802)]
    forms = ["DIV2K_{}_HR/{:04}.png", "DIV2K_{}_LR_bicubic/X2/{:04}x2.png", "DIV2K_{}_LR_bicubic/X4/{:04}x4.png"]
    sizes = zip(forms, [(48, 40), (24, 20), (12, 10)], strict=True)
    return {name: file for form, size in sizes for name, file in pictures((form.format(*p) for p in ids), size).items()}


@case(
    """images: {test: "test/*"}
tables: {words: {file: gt.txt, columns: [path, text], image: path}}
targets: {text: {kind: captions, from: "{words.text}"}}""",
    [],
    {"test": 12},
    stop="--task captions",
    flags={"task": "captions", "labels": "gt.txt"},
)
def transcripts_in_a_list():
    rows = "".join(f"test/word_{n}.png\t{word}\n" for n, word in enumerate(WORDS))
    return pictures(each("test/word_?.png", range(12))) | {"gt.txt": rows.encode()}


@case(
    'images: "{name}.png"\ntargets: {text: {kind: captions, file: "{name}.txt", format: text}}',
    [],
    6,
    stop="--task captions",
    flags={"task": "captions"},
)
def caption_of_several_paragraphs():
    text = "\ufeffA drawing of shapes.\r\n\r\nLighting:\r\n- soft\r\n".encode()
    return pictures(each("img.v1.?.png", range(6))) | dict.fromkeys(each("img.v1.?.txt", range(6)), text)


@case(BY_FOLDER, each("bmw_series_?", "357"), 9, flags={})
def classes_that_end_in_numbers():
    return pictures(each("bmw_series_?/?.png", "357", "012"))


@case('images: "*/*.png"', [], 40, stop="for no labels")
def shards_by_last_digits():
    return pictures((f"{n % 100:02}/{n}.png" for n in [*range(1000, 1020), *range(1100, 1120)]), (8, 8))


@case(
    """images: "{patient}/{class}/*"
group: "{patient}"
targets: {label: {kind: class, from: "{class}"}}""",
    ["benign", "tumour"],
    36,
    flags={},
)
def patients_above_classes():
    return pictures(each("patient?/?/?.png", range(6), ["benign", "tumour"], "012"))


@case(f"root: train.zip\n{BY_FOLDER}", ["cat", "dog"], 10, stop="train.zip")
def cover_beside_archive():
    return {"train.zip": zip_bytes(pictures(each("?/?.png", ["cat", "dog"], range(5)))), **pictures(["cover.png"])}


@case(BY_FOLDER, ["cat", "dog"], 6)
def stray_image_beside_classes():
    return pictures([*each("?/?.png", ["cat", "dog"], "012"), "stray.png"])


@case(
    'images: "JPEGImages/{name}.jpg"\ntargets: {boxes: {kind: boxes, format: voc, file: "Annotations/{name}.xml"}}',
    ["van"],
    2,
    flags={},
)
def voc_images_without_xml():
    files = dict.fromkeys(each("Annotations/?.xml", "01"), f"<annotation>{BOX}</annotation>".encode())
    return files | pictures(each("JPEGImages/?.jpg", range(10)))


@case(
    'images: "*/{name}).png"\ntargets: {mask: {kind: masks, file: "{folder}/{name})_mask*.png"}}',
    BINARY,
    4,
    stop="also has masks",
    flags={"task": "masks"},
)
def two_masks_for_one_image():
    lesion = np.zeros((16, 16), np.uint8)
    lesion[:4, :4] = 255
    stems = [f"{kind}/{kind} ({n})" for kind in ("benign", "malignant") for n in range(2)]
    files = dict.fromkeys(each("?_mask.png", stems), png(lesion)) | pictures(each("?.png", stems), (16, 16))
    return files | dict.fromkeys(each("?_mask_1.png", stems), png(lesion[::-1, ::-1]))


@case(
    """images: "PNGImages/{name}.png"
targets:
  mask: {kind: masks, file: "PedMasks/{name}_mask.png", values: binary, classes: [background, person]}""",
    ["background", "person"],
    4,
    flags={},
)
def instance_ids_in_masks():
    return pictures(each("PNGImages/Ped?.png", "0123")) | masks(each("PedMasks/Ped?_mask.png", "0123"), (0, 1, 2, 3))


@case(BY_NAME % "", BINARY, 4, flags={})
def one_stray_mask_pixel():
    stray = blocks(0, (0, 255))
    stray[0, 0] = 1
    return pictures(each("images/?.png", "0123")) | masks(each("masks/?.png", "123")) | {"masks/0.png": png(stray)}


@case(BY_NAME % ", values: colours", 400, 2, stop="--mask-values colours", flags={"mask_values": "colours"})
def four_hundred_mask_colours():
    ids = np.arange(400).reshape(20, 20).repeat(16, 0).repeat(16, 1)
    mask = png(np.dstack([ids % 20 * 12, ids // 20 * 12, ids * 0 + 90]))
    return pictures(each("images/?.png", "01"), (320, 320)) | dict.fromkeys(each("masks/?.png", "01"), mask)


@case(BY_NAME % "", BINARY, 3, stop="--upright-masks", flags={}, needs={"upright_masks": True})
def masks_drawn_on_turned_photos():
    exif = Image.Exif()
    exif[274] = 3
    return {f"images/{n}.jpg": encoded(photo(n), "JPEG", exif=exif) for n in range(3)} | masks(
        each("masks/?.png", "012")
    )


@case(BY_FOLDER, ["field", "forest"], 4, flags={})
def infrared_band_marked_as_alpha():
    def aerial(seed):
        image = photo(seed, (16, 16))
        image.putalpha(photo(seed + 9, (16, 16)).convert("L"))
        return encoded(image, "TIFF")

    return {name: aerial(n) for n, name in enumerate(each("?/?.tif", ["field", "forest"], "01"))}


@case('images: "scan/*"', [], 4, stop="--value-range", flags={}, needs={"value_range": (0, 1)})
def floats_with_differing_peaks():
    arrays = (np.float32([[peak] + [0.9] * 15] + [[0.9 - peak / 1e3] * 16] * 15) for peak in (1, 1.2, 15, 100))
    return {f"scan/{n}.tif": encoded(Image.fromarray(array), "TIFF") for n, array in enumerate(arrays)}


@case('images: "scan/*"', [], 4, flags={})
def twelve_bits_in_sixteen():
    return {f"scan/{n}.png": png(np.linspace(n, 4095, 256).reshape(16, 16).astype(np.uint16)) for n in range(4)}


@case(BY_FOLDER, ["a", "b"], 10, stop="--background", flags={}, needs={"background": "gray"})
def white_on_transparent():
    icons = (np.dstack([np.full((40, 48, 3), 255), blocks(n, (0, 255))]) for n in range(10))
    return {f"{'ab'[n % 2]}/{n}.png": png(icon) for n, icon in enumerate(icons)}


@case(BY_FOLDER, ["a", "b"], 20, flags={}, needs={"pack": True, "size": None})
def twins_that_differ_in_a_comment():
    twins = {"": {}, "_copy": {"comment": b"tagged"}}
    return {f"{'ab'[n % 2]}/{n}{end}.jpg": encoded(photo(n), "JPEG", **twins[end]) for n in range(10) for end in twins}


@case(BY_FOLDER, ["cat", "dog"], 3, stop="--max-rejects", flags={}, needs={"max_rejects": 27})
def most_files_cut_short():
    return pictures(each("cat/?.png", "012")) | dict.fromkeys(each("dog/?.png", range(27)), encoded(photo(0))[:60])


@case(
    'images: "{split}/{class}/*"\nsplit: "{split}"\ntargets: {label: {kind: class, from: "{class}"}}',
    ["cat", "dog"],
    {"train": 10, "test": 10},
    flags={},
)
def official_test_split():
    return pictures(each("?/?/?.png", ["train", "test"], ["cat", "dog"], range(5)))


def all_of(out, column):
    sets = [pixmill.open(out, split) for split in Manifest.read(out).splits]
    return {key: value for ds in sets for key, value in zip(ds.keys, getattr(ds, column), strict=True)}


def splits_of(out, group):
    return Counter(name for name, _ in {(group(key), row[0]) for key, row in rows_by_key(out).items()})


def runs_count_from_one_down_the_columns(out):
    found = {key[-6]: mask for key, mask in all_of(out, "masks").items()}
    assert np.argwhere(found["1"] == 2).tolist() == [[row, column] for row in range(2, 8) for column in (1, 2)]
    assert {*found["3"].ravel()} == {0, 1, 2} and not found["4"].any() and not found["5"].any()


def check(condition):
    def checked(out):
        assert condition(out)

    return checked


MORE = {
    "run_lengths_in_a_table": runs_count_from_one_down_the_columns,
    "transcripts_in_a_list": check(
        lambda out: all_of(out, "captions") == {f"test/word_{n}.png": [word] for n, word in enumerate(WORDS)}
    ),
    "caption_of_several_paragraphs": check(
        lambda out: [*all_of(out, "captions").values()] == [["A drawing of shapes.\n\nLighting:\n- soft"]] * 6
    ),
    "patients_above_classes": check(lambda out: max(splits_of(out, lambda key: key[:8]).values()) == 1),
    "two_masks_for_one_image": check(lambda out: {int(mask.sum()) for mask in all_of(out, "masks").values()} == {32}),
    "one_stray_mask_pixel": check(lambda out: all((mask == 1).mean() > 0.2 for mask in all_of(out, "masks").values())),
    "twelve_bits_in_sixteen": check(lambda out: all(row[2].max() > 250 for row in rows_by_key(out).values())),
    "infrared_band_marked_as_alpha": check(
        lambda out: np.array_equal(rows_by_key(out)["field/0.tif"][2].transpose(1, 2, 0), photo(0, (16, 16)))
    ),
    "twins_that_differ_in_a_comment": check(lambda out: max(splits_of(out, lambda key: key[2]).values()) == 1),
}


@pytest.mark.parametrize("name", CASES)
def test_it_comes_out_right_by_default_and_by_a_short_description(name, tmp_path):
    build, description, classes, rows, stop, flags, needs = CASES[name]
    source = write_files(tmp_path / "set", build())
    convert = partial(pixmill.convert, source, size=16, workers=1)

    def check_result(summary):
        assert (len(summary.classes) if isinstance(classes, int) else summary.classes) == classes
        assert (sum(summary.splits.values()) if isinstance(rows, int) else summary.splits) == rows
        MORE.get(name, bool)(summary.out)

    if stop:
        with pytest.raises(pixmill.PixmillError) as stopped:
            convert(tmp_path / "stopped")
        assert re.search(stop, str(stopped.value))
    if flags is not None:
        check_result(convert(tmp_path / "guessed", **flags, **needs or {}))
    assert description.count("\n") < 15
    (source / "pixmill.yaml").write_text(description)
    check_result(convert(tmp_path / "described", **needs or {}))
