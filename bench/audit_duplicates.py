"""How many planted copies does the audit find across splits, and what else does it report?

python bench/audit_duplicates.py cifar-10-batches-py/data_batch_1 --keep report
"""

import argparse
import tempfile
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

import pixmill


def disguise(pixels, rng):
    """An HWC image as a JPEG of quality 50 to 95, or 3 to 20% brighter, or both."""
    picture, way = Image.fromarray(pixels), rng.integers(3)
    if way > 0:
        picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(1.03, 1.2))
    if way < 2:
        buffer = BytesIO()
        picture.save(buffer, "JPEG", quality=int(rng.integers(50, 96)))
        picture = Image.open(buffer)
    return np.asarray(picture)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batch", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="write the page and the CSV under this name")
    options = parser.parse_args()
    ds, rng = pixmill.open(options.batch), np.random.default_rng(options.seed)
    trained = len(ds) * 4 // 5
    planted = set(rng.choice(trained, 100, replace=False).tolist())
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source")

        def save(split, name, pixels, label):
            (source / split / ds.classes[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(source / split / ds.classes[label] / f"{name}.bmp")

        for row, (image, label) in enumerate(ds):
            save("train" if row < trained else "test", row, image.transpose(1, 2, 0), label)
            if row in planted:
                save("test", f"copy-{row}", disguise(image.transpose(1, 2, 0), rng), label)
        out = pixmill.convert(source, Path(folder, "out")).out
        files = {kind: options.keep.with_suffix(f".{kind}") if options.keep else False for kind in ("html", "csv")}
        pairs = [finding for finding in pixmill.audit(out, **files).findings if finding.other_key]
    others = [pair for pair in pairs if Path(pair.other_key).stem != f"copy-{Path(pair.key).stem}"]
    found = sum(pair.finding == "leak" for pair in pairs if pair not in others)
    print(f"found {found} of {len(planted)} planted copies, and {len(others)} other pairs:")
    for pair in others:
        print(f"  {pair.finding}: {pair.key} and {pair.other_key}, {pair.detail}")


if __name__ == "__main__":
    main()
