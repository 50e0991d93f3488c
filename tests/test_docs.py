"""The manual's commands and snippets run, on small stand-ins for the files that they name."""

import json
import re
import runpy
import shutil
import tarfile
from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pixmill
from making import class_folders, encoded, photo, write_files
from manual import ROOT, STEP, follow
from masking import blocks, write_pairs

PAGES = {page: page.read_text("utf-8") for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
ELSEWHERE = {"buckets.md"}
"""It runs in cloud/test_manual.py."""


def picture(number):
    return encoded(photo(number), "JPEG")


def tar_of(members):
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, BytesIO(content))
    return buffer.getvalue()


def parquet_of(label):
    images = [{"bytes": picture(number), "path": f"{number}.jpg"} for number in range(4)]
    buffer = BytesIO()
    pq.write_table(pa.table({"image": images, label: [0, 1, 0, 1]}), buffer)
    return buffer.getvalue()


def coco_of(names):
    kite = {"category_id": 38, "bbox": [2, 2, 12, 12], "segmentation": [[8, 2, 14, 8, 8, 14, 2, 8]]}
    kite["keypoints"] = [2, 8, 2, 14, 8, 2]
    return json.dumps(
        {
            "images": [{"id": n, "file_name": name, "width": 64, "height": 48} for n, name in enumerate(names)],
            "annotations": [{"id": n + 1, "image_id": n, **kite} for n in range(len(names))],
            "categories": [{"id": 38, "name": "kite", "keypoints": ["left_tip", "right_tip"]}],
        }
    ).encode()


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    root = tmp_path_factory.mktemp("desk")
    class_folders(root / "photos", {"cat": 6, "dog": 6, "kitty": 1, "wolf": 1, "fox": 1, "junk": 1})
    write_pairs(root / "streets", [blocks(seed, [0, 1, 2]) for seed in range(12)])
    table = b"id,label\n1,cat\n2,dog\n"
    synsets = {f"n0{n}.tar": tar_of({f"n0{n}_1.JPEG": picture(n)}) for n in (1, 2)}
    files = {
        "week2/cat/0.png": picture(90),
        "photos/cat/copy.png": (root / "photos/cat/0.png").read_bytes(),
        "fix.csv": b"key,label\ncat/3.png,dog\n",
        **{f"imagenette/{split}/{n}/1.jpg": picture(n + len(split)) for split in ("train", "val") for n in (0, 7)},
        **{f"pets/{name}.1.jpg": picture(n) for n, name in enumerate(["cat", "dog"])},
        **{f"CUB_200_2011/images/00{n}.Bird/{n}.jpg": picture(n) for n in (1, 2)},
        **{f"{folder}/{n}.jpg": picture(n) for folder in ("train", "data/images", "test") for n in (1, 2)},
        **dict.fromkeys(["labels.csv", "data/labels.csv"], table),
        "sample_submission.csv": b"id,label\n2,cat\n1,cat\n",
        "ILSVRC2012_img_train.tar": tar_of(synsets),
        "ILSVRC2012_img_val.tar": tar_of({f"val_0{n}.JPEG": picture(10 + n) for n in (1, 2, 3)}),
        "LOC_val_solution.csv": b"ImageId,PredictionString\n" + b"val_0%d,n01 1 2 3 4\n" * 3 % (1, 2, 3),
        "ILSVRC2012_validation_ground_truth.txt": b"1\n2\n2\n",
        "map.txt": b"n02 1\nn01 2\n",
        **{f"train-{n:06d}.tar": tar_of({f"{n}.jpg": picture(n), f"{n}.cls": b"%d" % (n % 2)}) for n in range(147)},
        "shards/000.tar": tar_of({"a.jpg": picture(1), "a.json": json.dumps({"label": "cat"}).encode()}),
        "food101/data/train-00000.parquet": parquet_of("label"),
        "cifar100/train.parquet": parquet_of("fine_label"),
        "data.yaml": b"train: data/images\nnames: [cat]\n",
        "data/labels/1.txt": b"0 0.2 0.2 0.8 0.2 0.5 0.8\n",
        **{f"{folder}/{n}.jpg": picture(n) for folder in ("scenes", "faces", "drawings") for n in (1, 2)},
        "scenes/tags.csv": b"file,sea,sky\n1.jpg,1,1\n2.jpg,0,1\n",
        "faces/faces.csv": b"file,age,mass,zip\n1.jpg,30,61.5,012\n2.jpg,41,,345\n",
        **{f"drawings/{n}.txt": b"A small house" for n in (1, 2)},
        "new.jpg": picture(5),
        **{f"coco/{n}.png": encoded(photo(n).resize((64, 48)), "PNG") for n in range(5)},
        "annotations.json": coco_of([f"{n}.png" for n in range(5)]),
        **{
            f"pairs/{folder}/{subject}/{n}.png": encoded(photo(seed + n).resize((side, side)), "PNG")
            for folder, side in (("small", 32), ("sharp", 64))
            for subject, seed in (("cat", 0), ("dog", 5))
            for n in range(5)
        },
    }
    write_files(root, files)
    pixmill.convert(root / "photos", root / "out")
    pixmill.export(root / "out", root / "cifar-100-python", "cifar100")
    shutil.copytree(root / "out/cifar", root / "cifar-10-batches-py")
    shutil.make_archive(root / "photos", "gztar", root, "photos")
    shutil.make_archive(root / "test", "zip", root, "test")
    shutil.make_archive(root / "cifar-10-python", "gztar", root, "cifar-10-batches-py")
    return root


@pytest.mark.parametrize(
    "page",
    [page for page, text in PAGES.items() if STEP.search(text) and page.name not in ELSEWHERE],
    ids=lambda page: page.stem,
)
def test_each_page_can_be_followed(desk, page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    if page.name == "README.md":
        shutil.rmtree("out")
    assert follow(PAGES[page])


def test_the_reference_is_that_of_the_code():
    pages = runpy.run_path(str(ROOT / "docs/derive.py"))["PAGES"]
    assert [name for name, page in pages.items() if page() != PAGES[ROOT / "docs" / name]] == [], "run docs/derive.py"


def test_links_lead_somewhere():
    def leads(page, file, anchor):
        target = (page.parent / file).resolve() if file else page
        headings = re.findall(r"^#+ (.*)", PAGES.get(target.resolve(), ""), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        return target.exists() and anchor in ["", *anchors]

    links = [(page, *link) for page, text in PAGES.items() for link in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text)]
    assert [link for link in links if not leads(*link)] == []


def test_the_architecture_names_every_package_and_only_files_that_exist():
    text, engine = PAGES[ROOT / "docs/architecture.md"], ROOT / "engine/pixmill"
    assert [path.parent.name for path in engine.glob("*/__init__.py") if f"`{path.parent.name}/`" not in text] == []
    named = set(
        re.findall(r"`([\w/]+\.(?:py|c))`", text + PAGES[ROOT / "CONTRIBUTING.md"] + PAGES[ROOT / "docs/kernel.md"])
    )
    assert [name for name in named if not (ROOT / name).exists() and not any(engine.rglob(name))] == []
