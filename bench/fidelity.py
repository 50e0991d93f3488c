"""Search for the images on which a decoder is furthest from `--exact`. Fails if one is under the floor.

    python bench/fidelity.py [PHOTOS] [--cases 2000] [--first 0] [--longest 640] [--crops]

Each case is a seeded pattern of tests/native/patterns.py, alone or in a photo, with a random coding and recipe.
`--crops` searches the crops for training instead. Only large ones take a short cut, so add `--longest 1600`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from making import psnr, render
from native.patterns import hard_case
from pixmill.base.ragged import Ragged
from pixmill.imaging.build import available
from pixmill.imaging.cropping import crop_encoded, survey
from pixmill.settings.recipe import Recipe

FLOOR = 38


def score_rows(case):
    exact = render(case.data, case.size, exact=True, **case.settings)
    return {name: psnr(render(case.data, case.size, decoder=name, **case.settings), exact) for name in available()}


def score_crops(case):
    """Crop nearly all of the image, off the grid of blocks."""
    if not (found := survey(case.data, Recipe())):
        return {}
    file = Ragged.of_counts(np.frombuffer(case.data, np.uint8), np.array([len(case.data)]))
    boxes, scores = np.array([[3, 5, *found.size]], float), {}
    for filter in ("bilinear", "bicubic"):
        outs = np.empty((2, 1, 1 if case.settings["gray"] else 3, *case.size), np.uint8)
        for out, exact in zip(outs, (False, True), strict=True):
            recipe = Recipe(exact=exact, gray=bool(case.settings["gray"]))
            crop_encoded(recipe, file, None, np.array([0]), [(boxes, out)], True, filter)
        scores[f"{filter} crops"] = psnr(*outs)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, nargs="?", help="a folder of JPEGs; without it, photos are drawn")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--longest", type=int, default=640, help="side of a source")
    parser.add_argument("--crops", action="store_true")
    arguments = parser.parse_args()
    paths = arguments.photos.rglob("*") if arguments.photos else ()
    scenes = sorted(path for path in paths if path.suffix.lower() in (".jpg", ".jpeg"))
    scores = {}
    for seed in range(arguments.first, arguments.first + arguments.cases):
        case = hard_case(seed, arguments.longest, scenes)
        for name, score in (score_crops if arguments.crops else score_rows)(case).items():
            scores.setdefault(name, []).append((score, f"{case.name} to {case.size} {case.settings}"))
    for name, found in scores.items():
        print(f"{name}: {sum(score < FLOOR for score, _ in found)} of {len(found)} under {FLOOR} dB")
        for score, case in sorted(found)[:5]:
            print(f"  {score:5.1f}  {case}")
    sys.exit(any(min(found)[0] < FLOOR for found in scores.values()))


if __name__ == "__main__":
    main()
