"""Decompressing the zlib streams of PNG and TIFF, with ISA-L."""

from isal import igzip_lib


def inflate(stream: bytes | memoryview, size: int, is_whole: bool = True) -> bytes | None:
    """Return `size` bytes, or None for damage. With `is_whole`, the stream must end there, with its checksum."""
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    try:
        data = inflater.decompress(stream, size + is_whole)  # One byte more shows a stream that is too long.
    except igzip_lib.IsalError:  # type: ignore[misc]  # Its stub declares an instance.
        return None
    return data if len(data) == size and (inflater.eof or not is_whole) else None
