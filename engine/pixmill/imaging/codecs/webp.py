"""Still WebP files without EXIF or XMP. Pillow's libwebp decodes them, and the kernel reads its buffer uncopied."""

from pixmill.imaging.codecs.lines import Context, Lines
from pixmill.imaging.decode import has_codec

_FLAGS_AT = 20
_ANIMATION, _XMP, _EXIF = 2, 4, 8


def read(data: bytes, context: Context, rows: int | None) -> Lines | None:
    if not has_codec("WEBP") or len(data) < 30:
        return None
    if data[12:16] == b"VP8X" and data[_FLAGS_AT] & (_ANIMATION | _XMP | _EXIF):
        return None
    from PIL._webp import WebPAnimDecoder

    try:
        decoder = WebPAnimDecoder(data)
        size, *_, layout = decoder.get_info()
        context.admit(size, 12 * size[0] * size[1])
        pixels, _ = decoder.get_next()
    except (OSError, EOFError):
        return None
    return Lines(pixels, size, layout, 0, 4 * size[0])
