"""Finds images that probably show nothing to learn from: blank, noisy, too dark or too bright."""

import numpy as np

from pixmill.base.arrays import Ints, Mask, Records

FAULTS = ("blank", "noise", "dark", "bright", "odd brightness")
"""An image gets the first that fits."""

_BLANK_CONTRAST = 2.0
_NOISE_SMOOTHNESS = 0.15
_LEAST_AREA = 256
"""In pixels. Below this, a photo's neighbouring pixels differ as noise does."""
_ODD_DEVIATIONS = 4.0
_LEAST_DEVIATION = 8.0
_USUAL_SHARE = 0.25


def is_blank(traits: Records) -> Mask:
    return np.asarray(traits["contrast"] < _BLANK_CONTRAST)


def find_suspects(traits: Records, judged: Mask, area: int) -> tuple[Ints, list[str]]:
    """Return each row's index in `FAULTS`, or -1, and a note for each fault that is too common here to report."""
    faults = np.full(len(traits), -1, np.int8)
    notes: list[str] = []
    if not (total := int(judged.sum())):
        return faults, notes
    brightness = traits["brightness"]
    distances = np.abs(brightness - np.median(brightness[judged]))
    # For a normal distribution, 1.4826 median distances are one standard deviation.
    deviation = max(1.4826 * float(np.median(distances[judged])), _LEAST_DEVIATION)
    tests = (
        is_blank(traits),
        (traits["smoothness"] < _NOISE_SMOOTHNESS) & (area >= _LEAST_AREA),
        (brightness < 20) & (traits["brightest"] < 80),
        (brightness > 235) & (traits["darkest"] > 175),
        (distances > _ODD_DEVIATIONS * deviation) & (total >= 20),
    )
    for number, (fault, test) in enumerate(zip(FAULTS, tests, strict=True)):
        hit = test & judged & (faults < 0)
        if (count := int(hit.sum())) > max(10, _USUAL_SHARE * total) and fault != "blank":
            notes.append(
                f'"{fault}" fits {count / total:.0%} of the images, so it counts as usual here and is not listed'
            )
        else:
            faults[hit] = number
    return faults, notes
