"""A JSON file for each image, as LabelMe writes it, or LabelImg for Create ML."""

from pixmill.sources.detection import labelme_file
from pixmill.sources.detection.sidecars import Sidecars, claim_sidecars
from pixmill.sources.detection.tool_files import create_ml_sidecar
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Source

_LABELME = Sidecars(
    "LabelMe",
    b".json",
    "annotations",
    lambda text: '"shapes"' in text and '"points"' in text,
    lambda _: labelme_file.boxes,
    omits_backgrounds=True,
)
_CREATE_ML = Sidecars(
    "Create ML",
    b".json",
    "annotations",
    lambda text: '"coordinates"' in text and '"label"' in text and text.count('"image"') == 1,
    lambda _: create_ml_sidecar,
)


def claim(source: Source) -> Claim | None:
    return claim_sidecars(source, _LABELME) or claim_sidecars(source, _CREATE_ML)
