"""Writing pickle opcodes directly, so that one file works with every CIFAR reader.

`pickle.dump` cannot: some readers need bytes keys and others str keys. Python 2's string opcodes load as either,
by the reader's `encoding`. The pixels are one BINBYTES, which lets them be streamed out and mapped back in.
"""

import pickle
import struct
from collections.abc import Iterator

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn, chunks, decode

OPEN = pickle.PROTO + b"\x03" + pickle.EMPTY_DICT
CLOSE = pickle.STOP


def text(value: bytes) -> bytes:
    """Encode ASCII that loads as bytes under `encoding="bytes"`, and as str otherwise."""
    return _sized(value, pickle.SHORT_BINSTRING, pickle.BINSTRING)


def integer(value: int) -> bytes:
    return pickle.BININT + struct.pack("<i", value)


def item(key: bytes, value: bytes) -> bytes:
    return text(key) + value + pickle.SETITEM


def integers_item(key: bytes, values: Ints) -> Iterator[bytes]:
    yield text(key) + pickle.EMPTY_LIST
    for part in chunks(len(values)):
        packed = np.empty(part.stop - part.start, [("opcode", "S1"), ("value", "<i4")])
        packed["opcode"], packed["value"] = pickle.BININT, values[part]
        yield pickle.MARK + packed.tobytes() + pickle.APPENDS
    yield pickle.SETITEM


def texts_item(key: bytes, values: TextColumn) -> Iterator[bytes]:
    """Encode a dict item that holds a list of names.

    Non-ASCII names go in twice: as str, then as bytes under a bytes key.

    Under `encoding="bytes"` the two keys are equal and the second list wins. Other readers find the first.
    """
    is_ascii = values.blob.max(initial=0) < 0x80
    lists = [(text(key), text)] if is_ascii else [(text(key), _unicode), (_bytes(key), _bytes)]
    for opening, pack in lists:
        yield opening + pickle.EMPTY_LIST
        for part in chunks(len(values)):
            packed = _texts(values[part]) if is_ascii else b"".join(map(pack, values[part].iter_raw()))
            yield pickle.MARK + packed + pickle.APPENDS
        yield pickle.SETITEM


def _texts(values: TextColumn) -> bytes:
    """Return `text` of each value, joined."""
    lengths = np.diff(values.offsets)
    if lengths.max() > 255:
        return b"".join(map(text, values.iter_raw()))
    heads = np.column_stack([np.full(len(values), pickle.SHORT_BINSTRING[0]), lengths])
    places = values.offsets[:-1, None] + 2 * np.arange(len(values))[:, None] + np.arange(2)
    packed = np.empty(len(values.blob) + heads.size, np.uint8)
    is_text = np.ones(len(packed), bool)
    is_text[places] = False
    packed[places], packed[is_text] = heads, values.blob
    return packed.tobytes()


def array_opening(key: bytes, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> bytes:
    """Return the opcodes that precede an array's raw bytes. They use only the globals that the official files do."""
    order, code = dtype.str[0].encode(), dtype.str[1:].encode()
    return b"".join(
        [
            text(key),
            pickle.GLOBAL + b"numpy.core.multiarray\n_reconstruct\n" + pickle.GLOBAL + b"numpy\nndarray\n",
            integer(0) + pickle.TUPLE1 + text(b"b") + pickle.TUPLE3 + pickle.REDUCE,
            pickle.MARK + integer(1) + pickle.MARK + b"".join(map(integer, shape)) + pickle.TUPLE,
            pickle.GLOBAL + b"numpy\ndtype\n" + text(code) + pickle.NEWFALSE + pickle.NEWTRUE,
            pickle.TUPLE3 + pickle.REDUCE,
            pickle.MARK + integer(3) + text(order) + pickle.NONE * 3 + integer(-1) * 2 + integer(0),
            pickle.TUPLE + pickle.BUILD + pickle.NEWFALSE,
            pickle.BINBYTES + struct.pack("<I", int(np.prod(shape)) * dtype.itemsize),
        ]
    )


ARRAY_CLOSING = pickle.TUPLE + pickle.BUILD + pickle.SETITEM


def _sized(value: bytes, short: bytes, long: bytes) -> bytes:
    return (short + bytes([len(value)]) if len(value) < 256 else long + struct.pack("<I", len(value))) + value


def _bytes(value: bytes) -> bytes:
    return _sized(value, pickle.SHORT_BINBYTES, pickle.BINBYTES)


def _unicode(value: bytes) -> bytes:
    raw = decode(value).encode("utf-8", "surrogatepass")
    return pickle.BINUNICODE + struct.pack("<I", len(raw)) + raw
