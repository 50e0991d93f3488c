"""The codec of each format, by the name that `formats.sniff` gives. JPEG has a kernel of its own."""

from pixmill.imaging.codecs import bmp, png, tiff, webp
from pixmill.imaging.codecs.lines import Codec

CODECS: dict[str | None, Codec] = {"PNG": png.read, "BMP": bmp.read, "TIFF": tiff.read, "WEBP": webp.read}
