"""Swap 5% of the labels of a folder of classes, and see where the audit ranks them.

python bench/audit_labels.py flower_photos --seeds 0 1 2
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import pixmill


def trial(photos, seed, model, keep):
    files, rng = sorted(photos.glob("*/*.jpg")), np.random.default_rng(seed)
    classes = sorted({file.parent.name for file in files})
    chosen, swapped = set(rng.choice(len(files), round(len(files) / 20), replace=False).tolist()), set()
    with tempfile.TemporaryDirectory() as folder:
        for number, file in enumerate(files):
            name = file.parent.name
            if number in chosen:
                name = rng.choice([other for other in classes if other != name])
                swapped.add(f"{name}/{number}.jpg")
            Path(folder, "source", name).mkdir(parents=True, exist_ok=True)
            Path(folder, "source", name, f"{number}.jpg").write_bytes(file.read_bytes())
        out = pixmill.convert(Path(folder, "source"), Path(folder, "out"), size=128).out
        began = time.perf_counter()
        audit = pixmill.audit(out, check_labels=True, model=model, html=keep or False, csv=False)
        seconds, listed = time.perf_counter() - began, {each.key for each in audit.findings.of_kind("suspect label")}
    ranked = {label.key for label in audit.label_ranking}
    print(
        f"seed {seed}: {len(swapped & ranked)} of {len(swapped)} swaps are in the top {len(ranked)}; "
        f"{len(swapped & listed)} of the {len(listed)} suspect labels in the CSV are swaps; {seconds:.0f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--model")
    parser.add_argument("--keep", type=Path, help="write the last page here")
    options = parser.parse_args()
    for seed in options.seeds:
        trial(options.photos, seed, options.model, options.keep)
