"""Records the pixmill that is imported: `PYTHONPATH=tests python -m released.record tests/data/released/COMMIT`.

Run it once for each release, with that release installed. It never replaces a recording.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import pixmill
from released import cases


def draw(path, seed):
    """A few coloured blocks, which stay small in the archive."""
    blocks = np.random.default_rng(seed).integers(0, 256, (3, 3, 3), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blocks.repeat(4 + seed % 3, 0).repeat(4 + seed % 5, 1)).save(path)


def draw_classes(folder, counts, first):
    names = [name for name, count in counts.items() for _ in range(count)]
    for seed, name in enumerate(names, first):
        draw(folder / name / f"{seed % 10}-{seed}.png", seed)


def draw_scenes(folder, splits):
    for split, seeds in splits.items():
        (folder / "labels" / split).mkdir(parents=True)
        for seed in seeds:
            draw(folder / "images" / split / f"{seed}.png", seed)
            boxes = [f"{(seed + n) % 2} {0.3 + 0.3 * n} 0.5 0.5 {0.5 + seed % 4 / 8}\n" for n in range(seed % 3)]
            (folder / "labels" / split / f"{seed}.txt").write_text("".join(boxes))
    folders = "".join(f"{split}: images/{split}\n" for split in splits)
    (folder / "data.yaml").write_text(f"{folders}names: [disc, ring]\n")


def draw_table(folder, seeds):
    rows = ["file,tags,mass,legs,note"]
    for seed in seeds:
        draw(folder / f"{seed}.png", seed)
        tags = "|".join(tag for bit, tag in enumerate(["sea", "sky", "鰻"]) if seed >> bit & 1)
        rows.append(f"{seed}.png,{tags},{seed / 8 if seed % 5 else ''},{seed % 4},block number {seed} é")
    (folder / "labels.csv").write_text("\n".join(rows), "utf-8")


def draw_streets(folder, seeds):
    (folder / "masks").mkdir(parents=True)
    for seed in seeds:
        draw(folder / "images" / f"{seed}.png", seed)
        with Image.open(folder / "images" / f"{seed}.png") as image:
            Image.fromarray(np.asarray(image)[..., 0] % 3).save(folder / "masks" / f"{seed}.png")


def draw_sources(folder):
    draw_classes(folder / "photos", {"cat": 12, "dog": 7, "鰻": 5}, 0)
    draw_classes(folder / "more", {"cat": 3, "ant": 4}, 30)
    draw_classes(folder / "late", {"cat": 4, "dog": 3}, 40)
    draw_classes(folder / "flawed", {"cat": 8, "dog": 6}, 50)
    shutil.copy(folder / "flawed/cat/0-50.png", folder / "flawed/cat/copy.png")
    (folder / "flawed/dog/cut.png").write_bytes((folder / "flawed/cat/1-51.png").read_bytes()[:60])
    (folder / "exclude.txt").write_text("cat/2-52.png\n")
    draw_scenes(folder / "scenes", {"train": range(70, 77), "val": range(77, 80)})
    draw_scenes(folder / "late_scenes", {"train": range(80, 83), "val": [83]})
    draw_table(folder / "table", range(100, 112))
    draw_table(folder / "late_table", range(112, 116))
    draw_streets(folder / "streets", range(120, 128))
    draw_streets(folder / "late_streets", range(128, 131))
    (folder / "jpegs" / "any").mkdir(parents=True)
    with Image.open(folder / "photos/cat/0-0.png") as image:
        image.resize((160, 120), Image.BICUBIC).save(folder / "jpegs/any/0.jpg", quality=95)


def record_datasets(root):
    (root / "after_append").mkdir()
    for name, write in cases.DATASETS.items():
        write(root / "sources", root / name)
        if name in cases.ADDITIONS:
            longer = shutil.copytree(root / name, root / "after_append" / name)
            pixmill.append(root / "sources" / cases.ADDITIONS[name], longer, workers=1)
            for preview in longer.rglob("preview.png"):  # Its checksum is enough, and it does not compress.
                preview.unlink()
    pixmill.convert(root / "sources" / "jpegs", root / "pack_of_jpegs", pack=True, split="train", workers=1)
    return {name: cases.all_contents(root / name) for name in cases.DATASETS}


def record_loader(root, name):
    loader = cases.LOADERS[name](root)
    loader.set_epoch(3)
    next(iter(loader))
    state, resumed = loader.state_dict(), cases.LOADERS[name](root)
    if name == "windowed":  # As a loader saves it whose data is larger than its memory.
        state["window"] = 3
    resumed.load_state_dict(state)
    return {"state": state, "batches": cases.batches(resumed)}


def record_files(root):
    draw_sources(root / "sources")
    return {
        "datasets": record_datasets(root),
        "views": {name: cases.contents(make(root)) for name, make in cases.VIEWS.items()},
        "loaders": {name: record_loader(root, name) for name in cases.LOADERS},
    }


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    return member


def main(target):
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        (root / "expected.json").write_text(json.dumps(record_files(root)))
        with tarfile.open(target / "files.tar.xz", "x:xz") as archive:
            archive.add(root, ".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
