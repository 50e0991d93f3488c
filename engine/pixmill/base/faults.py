"""The reasons for rejecting an image.

The messages are pixmill's own, because a library's messages vary and can contain memory addresses.
"""

import errno
from enum import IntEnum

from pixmill.base.errors import ImageError, install_hint

MAX_IMAGE_BYTES = 512 << 20
"""The limit for one encoded image. An uncompressed 8-bit RGB photo of 175 megapixels fits."""
MAX_FILE_BYTES = 2 << 30
"""The limit for any other file that is read whole, such as a file of annotations."""


class Fault(IntEnum):
    """The reason that an image was rejected, or `NONE`."""

    NONE = 0
    EMPTY = 1
    NOT_AN_IMAGE = 2
    WEB_PAGE = 3
    LFS_POINTER = 4
    TRUNCATED = 5
    CORRUPT = 6
    TOO_MANY_PIXELS = 7
    TOO_MANY_BYTES = 8
    TOO_DEEP = 9
    NEEDS_HEIC = 10
    NEEDS_CODEC = 11
    MISSING = 12
    UNREADABLE = 13
    CRASH = 14
    TIMEOUT = 15
    TOO_SMALL = 16
    TOO_OBLONG = 17
    NO_FILE = 18
    DANGLING = 19
    NO_IMAGE = 20
    NEEDS_CODECS = 21
    ODD_BANDS = 22
    ODD_COLOURS = 23
    ODD_SAMPLES = 24
    ODD_COMPRESSION = 25
    ODD_VARIANT = 26
    NO_MASK = 27
    BAD_MASK = 28
    MASK_SHAPE = 29
    REPLACED = 30
    CHANGED_MASK = 31
    OFF_SCALE = 32
    INVISIBLE = 33
    RAISED = 34
    NEEDS_UINT16 = 35
    NEEDS_FLOAT32 = 36
    NO_DTYPE = 37
    BAND_COUNT = 38
    TRANSPARENT = 39
    OTHER_NODATA = 40
    NO_PAIR = 41
    BAD_PAIR = 42
    PAIR_SHAPE = 43
    PAIR_FORM = 44

    @property
    def reason(self) -> str:
        return _WORDS[self][0]

    def detail(self, note: int) -> str:
        sides = "x".join(map(str, divmod(note, 1 << 31)))
        return _WORDS[self][1].format(note=note, errno=errno.errorcode.get(note, note), sides=sides)

    @staticmethod
    def note_of(width: int, height: int) -> int:
        """Pack a width and a height into the one number that a fault's message can quote."""
        return int(width) << 31 | int(height)


_WORDS = {
    Fault.EMPTY: ("empty", "the file has no bytes"),
    Fault.NOT_AN_IMAGE: ("not-an-image", "the content is in no image format that pixmill reads"),
    Fault.WEB_PAGE: ("not-an-image", "the content is a web page, as from a failed download"),
    Fault.LFS_POINTER: ("not-an-image", "the content is a Git LFS pointer; run `git lfs pull`"),
    Fault.TRUNCATED: ("truncated", "the file ends before the image does"),
    Fault.CORRUPT: ("corrupt", "the image data cannot be decoded"),
    Fault.TOO_MANY_PIXELS: ("too-large", "{note:,} pixels; raise --max-pixels to keep it"),
    Fault.TOO_MANY_BYTES: ("too-large", "{note:,} bytes; an image file may have 512 MiB"),
    Fault.TOO_DEEP: ("too-deep", "its samples need {note} bits; raise --bit-depth"),
    Fault.NEEDS_HEIC: ("needs-heic", f"a HEIC image; {install_hint('heic')}"),
    Fault.NEEDS_CODEC: ("needs-codec", "this build of Pillow lacks the codec; see `pixmill doctor`"),
    Fault.MISSING: ("missing", "the file was removed during the run"),
    Fault.REPLACED: ("missing", "the object was replaced during the run"),
    Fault.UNREADABLE: ("unreadable", "reading it failed with {errno}"),
    Fault.CRASH: ("crash", "it crashed the decoder, also when tried alone"),
    Fault.TIMEOUT: ("timeout", "decoding it passed the limit of CPU time, also when tried alone"),
    Fault.TOO_SMALL: ("too-small", "its shorter side has {note} pixels, under --min-size"),
    Fault.TOO_OBLONG: ("too-oblong", "its sides pass --max-aspect"),
    Fault.NO_FILE: ("no-file", "the table has a row for it, but the source has no file"),
    Fault.DANGLING: ("missing", "a link that leads to no file"),
    Fault.NO_IMAGE: ("missing", "the row holds no image, as after a failed download"),
    Fault.NEEDS_CODECS: ("unsupported", f"a deep JPEG, or a TIFF with a rarer compression; {install_hint('codecs')}"),
    Fault.ODD_BANDS: (
        "unsupported",
        "it has {note} bands, and names no red, green and blue; --channels all keeps them",
    ),
    Fault.ODD_COLOURS: ("unsupported", "its colours are stored as TIFF's photometric type {note}"),
    Fault.ODD_SAMPLES: ("unsupported", "its samples are complex numbers, or of mixed types"),
    Fault.ODD_COMPRESSION: ("unsupported", "it uses TIFF's compression {note}, for which there is no decoder"),
    Fault.ODD_VARIANT: ("unsupported", "it uses a rare coding of its format, such as hierarchical JPEG; save it anew"),
    Fault.NO_MASK: ("no-mask", "no mask has its name, or several have"),
    Fault.BAD_MASK: ("bad-mask", "its mask cannot be read as whole numbers or colours, or an outline is not valid"),
    Fault.MASK_SHAPE: ("mask-shape", "its mask is {sides}, which is not the image's size"),
    Fault.CHANGED_MASK: ("bad-mask", "its mask changed after the scan"),
    Fault.NO_PAIR: ("no-pair", "its paired picture is missing"),
    Fault.BAD_PAIR: ("bad-pair", "its paired picture cannot be decoded"),
    Fault.PAIR_SHAPE: ("pair-shape", "its paired picture is {sides}, which is not the field's multiple of its size"),
    Fault.PAIR_FORM: (
        "pair-form",
        "its paired picture has deeper values or other bands than the field; set the target's `dtype` or `channels`",
    ),
    Fault.OFF_SCALE: ("off-scale", "its samples lie outside the dataset's scale; --value-range sets one that clips"),
    Fault.INVISIBLE: ("invisible", "its shape has the colour of the background; choose another --background"),
    Fault.NEEDS_UINT16: ("misfit", "it has values above 255; --dtype uint16 keeps them"),
    Fault.NEEDS_FLOAT32: ("misfit", "it has negative, fractional or large values; --dtype float32 keeps them"),
    Fault.NO_DTYPE: ("misfit", "it has values that not even float32 can hold"),
    Fault.BAND_COUNT: ("misfit", "it has {note} bands, and the dataset has another number"),
    Fault.TRANSPARENT: ("misfit", "it has transparency; --channels all keeps it, and --alpha ignore drops it"),
    Fault.OTHER_NODATA: ("misfit", "it has another no-data value than the dataset; --nodata sets the one to use"),
    Fault.RAISED: ("unreadable", "the Python dataset raised an error for this item"),
}

MISFITS = tuple(fault for fault, (reason, _) in _WORDS.items() if reason == "misfit")
"""The faults of a valid image that does not fit a dataset of deep pixels. These stop the run."""
RETRIED_FAULTS = (
    *MISFITS,
    Fault.CHANGED_MASK,
    Fault.OFF_SCALE,
    Fault.INVISIBLE,
    Fault.MISSING,
    Fault.REPLACED,
    Fault.DANGLING,
    Fault.NEEDS_CODECS,
    Fault.UNREADABLE,
    Fault.NEEDS_HEIC,
    Fault.NEEDS_CODEC,
    Fault.NO_FILE,
    Fault.RAISED,
)
"""The faults that depend on the machine or the moment, so that a later run tries the image again."""
UNCOUNTED_FAULTS = (
    Fault.NONE,
    Fault.TOO_SMALL,
    Fault.TOO_OBLONG,
    Fault.NO_FILE,
    Fault.DANGLING,
    Fault.NO_IMAGE,
    Fault.NO_MASK,
    Fault.NO_PAIR,
)
"""The faults that do not count toward `--max-rejects`."""


class Rejected(ImageError):
    """Raised for an image that cannot be used. `note` is the number that the fault's message quotes."""

    position = 0
    """The image's index in its batch."""

    def __init__(self, fault: Fault, note: int = 0) -> None:
        super().__init__(fault, note)
        self.fault = fault
        self.note = note

    def __str__(self) -> str:
        return f"{self.fault.reason}: {self.fault.detail(self.note)}"
