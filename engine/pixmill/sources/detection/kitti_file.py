"""Parses KITTI label files, whose rows have a class, three numbers, the box in pixels, and then more."""

import re

from pixmill.sources.detection.box_file import Box, Drawing, read_corners
from pixmill.sources.detection.yolo_rows import rows_of

ROW = re.compile(r"(?m)^[ \t]*[^\W\d][^\d\n]{0,60}\w{0,9}(?:[ \t]+-?[\d.]+(?:e[-+]\d+)?){14,15}[ \t]*$")
_NUMBERS = 14


def parse(text: str, shown: str) -> Drawing:
    drawing = Drawing()
    for line, words in rows_of(text):
        # A class may hold spaces, and a score may follow the numbers.
        start = next((at for at in range(1, len(words)) if re.match(r"[-+.]?\d", words[at])), len(words))
        label, numbers = " ".join(words[:start]), words[start:]
        if label.lower() == "dontcare":
            drawing.dropped.append("DontCare region")
        elif len(numbers) in (_NUMBERS, _NUMBERS + 1):
            drawing.boxes.append(Box(line, label, read_corners(numbers[3:7])))
        else:
            drawing.boxes.append(Box(line, label, f"it has {len(numbers)} numbers, and a KITTI row has {_NUMBERS}"))
    return drawing
