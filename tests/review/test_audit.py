import csv
import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import pixmill
from making import encoded, photo, run, write_files
from pixmill.review.mislabels import Doubts
from pixmill.store.cifar.writer import FOLDER as CIFAR


def brighter(picture):
    return ImageEnhance.Brightness(picture).enhance(1.08)


def dataset(folder, files, **options):
    pictures = {key: each if isinstance(each, bytes) else encoded(each) for key, each in files.items()}
    return pixmill.convert(write_files(folder / "source", pictures), folder / "out", workers=1, **options).out


def audit(out, **options):
    return pixmill.audit(out, html=False, csv=False, **options)


def failed(result):
    return {check.name for check in result.checks if check.passed is False}


def two_splits(train, test):
    return {
        f"{split}/{'ab'[number % 2]}/{number}.png": picture
        for split, pictures in (("train", train), ("test", test))
        for number, picture in enumerate(pictures)
    }


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    files = two_splits(map(photo, range(30)), map(photo, range(30, 40))) | {
        "test/a/same.png": photo(0),
        "test/a/again.jpg": encoded(brighter(photo(2)), "JPEG", quality=70),
        "train/a/twin.png": photo(4),
        "train/a/small.png": photo(6, (24, 20)),
        "train/b/wrong.png": photo(8),
        "train/a/blank.png": Image.new("RGB", (40, 40), "teal"),
        "train/a/dark.png": photo(50).point(lambda level: level // 10),
        "train/a/bright.png": photo(51).point(lambda level: 255 - level // 10),
        "train/a/dim.png": photo(52).point(lambda level: level // 2),
        "train/a/noise.png": Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)),
        "train/a/broken.png": b"no picture",
    }
    return dataset(tmp_path_factory.mktemp("flawed"), files)


def test_a_clean_dataset_passes_every_check_and_has_no_finding(converted):
    result = audit(converted)
    assert [check.passed for check in result.checks] == [True] * 8
    assert result.ok and not list(result.findings)
    assert result.facts["class_counts"] == {"train": [24, 16, 8], "test": [6, 4, 2]}
    assert result.facts["imbalance"] == 3 and result.facts["class_weights"] == pytest.approx([2 / 3, 1, 2])
    assert result.facts["original_sizes"]["common"] == {"48x40": 60}
    green = pixmill.open(converted, "test").images[:, 1]
    assert result.facts["histograms"]["test"][1] == np.bincount(green.ravel(), minlength=256).tolist()


def test_each_flaw_is_named_and_one_of_each_pair_stays(flawed):
    result = audit(flawed)
    assert {(each.finding, each.key, each.other_key) for each in result.findings} == {
        ("leak", "train/a/0.png", "test/a/same.png"),
        ("leak", "train/a/2.png", "test/a/again.jpg"),
        ("duplicate", "train/a/twin.png", "train/a/4.png"),
        ("near duplicate", "train/a/small.png", "train/a/6.png"),
        ("label conflict", "train/b/wrong.png", "train/a/8.png"),
        ("odd brightness", "train/a/dim.png", ""),
        *((fault, f"train/a/{fault}.png", "") for fault in ("blank", "dark", "bright", "noise")),
    }
    assert failed(result) == {"leakage"} and sum(result.facts["rejects"].values()) == 1


def test_the_least_likeness_decides_what_is_a_duplicate(tmp_path):
    out = dataset(tmp_path, {"1.png": photo(1), "2.png": photo(1), "3.png": Image.blend(photo(1), photo(2), 0.12)})
    assert [len(audit(out, likeness=least).findings) for least in (0.8, 0.999, 1)] == [2, 1, 1]
    assert "--likeness takes a number from 0.7 to 1" in run("audit", out, "--likeness", 90).stderr


def test_the_command_writes_beside_the_dataset_and_is_strict_on_request(flawed, converted, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in flawed.rglob("*")}
    done = run("audit", flawed)
    assert done.returncode == 0 and "FAILED  leakage" in done.stdout and "duplicates across splits" in done.stdout
    assert before == {path: path.stat().st_mtime_ns for path in flawed.rglob("*")}
    strict = run("audit", flawed, "--strict", "--json")
    assert strict.returncode == 1 and "error: leakage: 2 images" in strict.stderr
    with open(flawed.with_name("out-audit.csv"), newline="") as file:
        assert list(csv.DictReader(file)) == json.loads(strict.stdout)["findings"]
    assert flawed.with_name("out-audit.html").exists()
    assert run("audit", converted, "--strict", "--html", tmp_path / "p", "--csv", tmp_path / "c").returncode == 0


def test_an_edited_csv_is_not_replaced_and_nothing_is_written_into_the_dataset(own_copy):
    first = pixmill.audit(own_copy).csv
    assert pixmill.audit(own_copy).csv == first
    first.write_text("key\nmine.png\n")
    assert pixmill.audit(own_copy).csv.name == "copy-audit-2.csv" and "mine" in first.read_text()
    with pytest.raises(pixmill.UsageError, match="lies in the dataset"):
        pixmill.audit(own_copy, csv=own_copy / "rejects.csv")
    with pytest.raises(pixmill.RunError, match="folder is missing"):
        pixmill.audit(own_copy, html=own_copy.parent / "nowhere" / "page.html")


def change(path, edit):
    array = np.load(path, mmap_mode="r+")
    edit(array)
    array.flush()


@pytest.mark.parametrize(
    ("name", "edit", "checks"),
    [
        ("train/images.npy", lambda rows: np.copyto(rows, rows[::-1].copy()), {"label alignment"}),
        ("train/labels.npy", lambda labels: np.copyto(labels, np.roll(labels, 1)), {"label alignment"}),
        ("test/labels.npy", lambda labels: labels.put(0, 3), {"label alignment", "label range"}),
        ("train/images.npy", lambda rows: rows.put(0, ~rows.flat[0]), {"label alignment", "statistics"}),
        ("test/images.npy", lambda rows: np.copyto(rows, rows // 128), {"label alignment", "value range"}),
    ],
)
def test_damage_fails_the_checks_that_it_concerns(own_copy, name, edit, checks):
    change(own_copy / name, edit)
    assert failed(audit(own_copy)) == {"checksums", *checks}


def test_a_file_with_more_rows_than_the_manifest_fails_the_shapes(own_copy):
    labels = np.load(own_copy / "test/labels.npy")
    np.save(own_copy / "test/labels.npy", np.append(labels, 0))
    assert "shapes" in failed(audit(own_copy))


def test_a_split_in_bgr_and_interleaved_pixels_fail_the_channel_order(tmp_path):
    warm = [(np.asarray(photo(seed, (32, 32))) * [1, 0.8, 0.6]).astype(np.uint8) for seed in range(50)]
    swapped = two_splits(map(Image.fromarray, warm[:25]), (Image.fromarray(each[..., ::-1]) for each in warm[25:]))
    assert failed(audit(dataset(tmp_path / "bgr", swapped))) == {"channel order"}
    misread = [Image.fromarray(each.reshape(3, 32, 32).transpose(1, 2, 0)) for each in warm]
    assert failed(audit(dataset(tmp_path / "hwc", two_splits(misread[:25], misread[25:])))) == {"channel order"}


def test_a_group_in_two_splits_is_leakage(tmp_path):
    out = dataset(tmp_path, two_splits(map(photo, range(4)), map(photo, range(4, 6))), group_by=r"(\d+)\.png")
    assert "2 groups lie in two splits" in audit(out).checks[-1].detail


def test_padding_makes_no_likeness_and_hides_no_blank(tmp_path):
    files = two_splits([photo(seed, (90, 30)).convert("L").point(lambda v: 200 + v // 8) for seed in range(20)], [])
    out = dataset(
        tmp_path, files | {"train/a/blank.png": Image.new("L", (90, 30))}, fit="letterbox", gray=True, size=[32, 64]
    )
    result = pixmill.audit(out)
    assert [(each.finding, each.key) for each in result.findings] == [("blank", "train/a/blank.png")]
    assert result.path == out / "64" and result.html == tmp_path / "out-audit.html"


def test_darkness_is_no_fault_where_it_is_usual(tmp_path):
    result = audit(dataset(tmp_path, {f"{seed}.png": photo(seed).point(lambda v: v // 10) for seed in range(20)}))
    assert not list(result.findings) and '"dark" fits 100%' in result.notes[0]


def test_a_duplicate_stays_when_its_twin_goes_for_a_fault_of_its_own(tmp_path):
    files = two_splits(map(photo, range(6)), [photo(0).convert("L").point(lambda v: v // 10)])
    files["train/a/0.png"] = photo(0).convert("L")
    found = {(each.finding, each.key) for each in audit(dataset(tmp_path, files)).findings}
    assert found == {("dark", "test/a/0.png"), ("leak", "test/a/0.png")}


def test_placeholders_count_in_nothing(tmp_path):
    files = {"a/1.png": photo(1), "b/2.png": photo(2), "a/3.png": b"?", "b/4.png": b"??"}
    result = audit(dataset(tmp_path, files, keep_rejects=True, split="train"))
    assert result.ok and not list(result.findings)
    assert result.facts["splits"] == {"train": 2} and result.facts["unlabelled"] == {"train": 0}
    assert sum(result.facts["histograms"]["train"][0]) == 2 * 32 * 32


def test_cifar_files_are_audited_as_they_are(flawed, tmp_path):
    result = pixmill.audit(shutil.copytree(flawed / CIFAR, tmp_path / "batches"))
    assert result.findings.counts["leak"] == 2
    assert {check.name for check in result.checks if check.passed is None} == {"checksums", "label alignment"}


@pytest.mark.parametrize("size", [1, "7x3"])
def test_one_tiny_image_gives_a_page(tmp_path, size):
    assert "0.png" in pixmill.audit(dataset(tmp_path, {"0.png": photo(0)}, size=size)).html.read_text()


def test_a_model_in_a_folder_finds_swapped_labels(tmp_path):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    torch.manual_seed(0)
    (model := tmp_path / "model").mkdir()
    torch.save(timm.create_model("test_resnet").state_dict(), model / "pytorch_model.bin")
    settings = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.5] * 3}
    (model / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": settings}))
    files = {}
    for seed in range(60):
        tinted = Image.blend(photo(seed), Image.new("RGB", (48, 40), ("#c06060", "#4080c0")[seed % 2]), 0.7)
        files[f"{('red', 'blue')[(seed + (seed < 2)) % 2]}/{seed}.png"] = tinted
    out = dataset(tmp_path, files | {"rare/1.png": photo(99)}, split="train")
    result = audit(out, model=model)
    found = {each.key: each.detail.split()[2] for each in result.findings.of_kind("suspect label")}
    assert found == {"blue/0.png": "red", "red/1.png": "blue"}
    assert {label.key for label in result.label_ranking[:2]} == set(found) and len(result.label_ranking) == 6
    assert "1 label was not checked" in result.notes[0]
    with pytest.raises(pixmill.RunError, match="no_such_model: cannot be loaded"):
        audit(out, model="no_such_model")


def test_of_duplicates_with_two_labels_the_less_likely_one_is_outvoted():
    labels, families = np.array([0, 1, 0, 0, 1]), np.array([0, 0, 2, 2, 4])
    chances = np.array([0.9, 0.1, 0.9, 0.9, 0.9])
    doubts = Doubts(np.arange(5), 1 - labels, chances, 1 - chances)
    assert doubts.outvoted(labels, families).tolist() == [0]


def test_a_missing_timm_gives_the_install_command(converted, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(pixmill.RunError, match=r"\.\[audit\]"):
        audit(converted, check_labels=True)


@pytest.fixture(scope="module")
def detection(tmp_path_factory):
    small, large = "0 0.25 0.25 0.05 0.5\n", "1 0.5 0.5 0.5 0.5\n"
    files = {"data.yaml": b"train: images/train\nval: images/val\nnames: [cat, <dog>]\n"}
    for name, seed, boxes in (
        ("train/0", 0, small + large),
        ("train/1", 1, large + "1 0.5 0.5 0.25 0.25\n"),
        ("train/2", 2, ""),
        ("train/3", 3, large),
        ("val/4", 3, small),
    ):
        files |= {f"images/{name}.png": photo(seed, (64, 64)), f"labels/{name}.txt": boxes.encode()}
    return dataset(tmp_path_factory.mktemp("detection"), files, size=64)


def test_a_detection_set_is_told_of_by_its_boxes(detection):
    result = pixmill.audit(detection)
    assert result.facts["box_counts"] == {"train": [1, 4], "val": [1, 0]} and result.facts["imbalance"] == 4
    assert result.facts["unlabelled"] == {"train": 1, "val": 0}
    boxes = result.facts["boxes"]
    assert (boxes["tiny"], boxes["width"]["max"], boxes["per_image"]["max"], boxes["centres"][8][8]) == (2, 32, 2, 4)
    assert [(each.finding, each.split) for each in result.findings] == [("leak", "train"), ("label conflict", "train")]
    assert "&lt;dog&gt;" in result.html.read_text() and "boxes of class" in run("audit", detection).stdout


def test_damaged_boxes_fail_the_label_checks(detection, tmp_path):
    out = shutil.copytree(detection, tmp_path / "out")
    change(out / "train/boxes.npy", lambda boxes: boxes.put(0, 7))
    assert failed(pixmill.audit(out)) == {"checksums", "label alignment", "label range", "leakage"}


def test_a_detection_set_is_neither_augmented_nor_given_to_a_classifier(detection, tmp_path):
    with pytest.raises(pixmill.UsageError, match="DetectionLoader"):
        pixmill.augment(detection, tmp_path / "big")
    with pytest.raises(pixmill.UsageError, match="--crops"):
        audit(detection, check_labels=True)
