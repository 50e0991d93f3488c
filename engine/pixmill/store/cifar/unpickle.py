"""A safe unpickler, which interprets the opcodes itself and never imports or calls what a pickle names.

Only plain values and numpy's arrays are understood. An array of numbers is a view of the buffer wherever the
pickle holds its bytes as they are. Nothing here recurses, and dictionaries are keyed by text alone.
"""

import codecs
import math
import pickle
import pickletools
import re
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes
from pixmill.base.columns import decode
from pixmill.store.cifar.diagnosis import FETCH, CifarError

MAX_NESTING = 64
MAX_CONTAINERS = 4_000_000

_VIEW_FROM = 256
"""Byte strings of this length or more stay in the buffer."""
_NAMES = {ord(opcode.code): opcode.name for opcode in pickletools.opcodes}
_NUMBERS = {"BININT": "<i", "BININT2": "<H", "BINFLOAT": ">d"}
_BYTES = {"SHORT_BINSTRING": 1, "BINSTRING": 4, "SHORT_BINBYTES": 1, "BINBYTES": 4, "BINBYTES8": 8, "BYTEARRAY8": 8}
_TEXTS = {"SHORT_BINUNICODE": 1, "BINUNICODE": 4, "BINUNICODE8": 8}
_PUTS = {"BINPUT": 1, "LONG_BINPUT": 4}
_GETS = {"BINGET": 1, "LONG_BINGET": 4}
_SKIPPED = {"PROTO": 1, "FRAME": 8, "READONLY_BUFFER": 0}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_SMALL_NUMBERS = re.compile(rb"(?:K.){1,4096}", re.DOTALL)
_LINE = re.compile(rb"[^\n]*\n")
_GLOBALS = re.compile(
    r"numpy\.(?:ndarray|dtype|_?core\.multiarray\.(?:_reconstruct|scalar)|_?core\.numeric\._frombuffer)"
    r"|_codecs\.encode|(?:builtins|__builtin__)\.(?:bytes|bytearray)|collections\.OrderedDict"
)


@dataclass(frozen=True)
class _Global:
    name: str


@dataclass
class _Dtype:
    code: str
    order: str = "="

    def resolve(self) -> np.dtype[Any]:
        if not re.fullmatch(r"[<>|=](?:b1|[iu][1248]|f[248]|[SU]\d{1,5})", self.order + self.code):
            raise CifarError(f"holds an array of type {self.code[:20]!r}, which no CIFAR file has; save it as uint8")
        return np.dtype(self.order + self.code)


@dataclass
class _Unbuilt:
    """An array between its REDUCE and its BUILD."""

    slot: int | None = None


def allowance(file_size: int) -> int:
    """Return the most bytes that a file may expand to. Its references could otherwise repeat a value without limit."""
    return (64 << 20) + 8 * file_size


def unpickle(buffer: Bytes) -> Any:
    """Return the data in a pickle, or raise `CifarError`.

    Python 2 strings come as bytes, long ones as memoryviews, and object arrays as lists.
    """
    walker = _Walker(buffer)
    try:
        return walker.walk()
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise CifarError(f"is a pickle that is damaged near byte {walker.at:,}; {FETCH}, as a binary file") from None


class _Walker:
    def __init__(self, buffer: Bytes) -> None:
        self.at = 0
        self._view = buffer.data
        self._stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._containers = 0
        self._allowance = allowance(len(buffer))

    def walk(self) -> Any:
        while (code := self._take(1)[0]) != pickle.STOP[0]:
            name = _NAMES[code]
            if name in _BYTES:
                raw = self._take(self._unsigned(_BYTES[name]))
                self._stack.append(raw if len(raw) >= _VIEW_FROM else bytes(raw))
            elif name in _PUTS:
                self._put(self._unsigned(_PUTS[name]))
            elif name == "MEMOIZE":
                self._put(len(self._memo))
            elif name in _GETS:
                self._stack.append(self._memo[self._unsigned(_GETS[name])])
            elif name in _TEXTS:
                self._stack.append(str(self._take(self._unsigned(_TEXTS[name])), "utf-8", "surrogatepass"))
            elif name in _NUMBERS:
                self._stack += struct.unpack(_NUMBERS[name], self._take(struct.calcsize(_NUMBERS[name])))
            elif name == "BININT1":
                run = _SMALL_NUMBERS.match(self._view, self.at - 1)
                self._stack += bytes(self._take(run.end() - self.at if run else 1))[::2]
            elif name in _SKIPPED:
                self._take(_SKIPPED[name])
            elif name in _CONSTANTS:
                self._stack.append(_CONSTANTS[name])
            else:
                self._step(name)
        return self._stack.pop()

    def _step(self, name: str) -> None:
        match name:
            case "MARK":
                if len(self._outer) == MAX_NESTING:
                    raise CifarError(f"nests more than {MAX_NESTING} deep, which no CIFAR file does; check the file")
                self._outer.append(self._stack)
                self._stack = []
            case "EMPTY_LIST" | "LIST":
                self._add(self._marked() if name == "LIST" else [])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                self._add(tuple(self._marked() if name == "TUPLE" else self._pop(int(name[-1]))))
            case "EMPTY_DICT" | "DICT":
                self._add(dict(_pairs(self._marked() if name == "DICT" else [])))
            case "APPEND" | "APPENDS":
                items = self._marked() if name == "APPENDS" else self._pop(1)
                self._stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._marked() if name == "SETITEMS" else self._pop(2)
                self._stack[-1].update(_pairs(items))
            case "GLOBAL" | "INST":
                self._add(_global(decode(self._line()), decode(self._line())))
            case "STACK_GLOBAL":
                self._add(_global(*self._pop(2)))
            case "REDUCE":
                function, arguments = self._pop(2)
                self._add(self._reduce(function.name, arguments))
            case "BUILD":
                self._build(self._stack.pop())
            case "PUT":
                self._put(int(self._line()[:20]))
            case "GET":
                self._stack.append(self._memo[int(self._line()[:20])])
            case _:
                self._stack.append(self._literal(name))

    def _literal(self, name: str) -> object:
        match name:
            case "INT" | "LONG":
                return int(self._line()[:40].rstrip(b"L"))
            case "LONG1":
                return int.from_bytes(self._take(self._unsigned(1)), "little", signed=True)
            case "FLOAT":
                return float(self._line())
            case "STRING":
                return codecs.escape_decode(self._line()[1:-1])[0]
            case "UNICODE":
                return self._line().decode("raw-unicode-escape")
        raise CifarError(
            f"is damaged, or holds more than CIFAR's plain data ({name} at byte {self.at - 1:,}); "
            f"{FETCH}, or save it as a dict of arrays and lists"
        )

    def _reduce(self, name: str, arguments: tuple[Any, ...]) -> object:
        match name, arguments:
            case "_reconstruct", _:
                return _Unbuilt()
            case "dtype", (code, *_):
                return _Dtype(_key(code))
            case "scalar", (dtype, raw):
                self._spend(len(raw))
                return as_list(_array(raw, dtype, (1,), False))[0]
            case "_frombuffer", (raw, dtype, shape, order):
                return _array(raw, dtype, shape, order == "F")
            case "_frombuffer", (raw, dtype, shape, "K", axes):
                return _array(raw, dtype, shape, False).transpose(axes)
            case "encode", (str(text), "latin1"):
                self._spend(len(text))
                return text.encode("latin1")
            case "bytes" | "bytearray", () | (bytes() | memoryview(),):
                return arguments[0] if arguments else b""
            case "OrderedDict", ():
                return {}
        raise ValueError(name)

    def _build(self, state: tuple[Any, ...]) -> None:
        target = self._stack[-1]
        if isinstance(target, _Dtype):
            target.order = _key(state[1])
            return
        shape, dtype, is_fortran, raw = state[-4:]
        built = self._objects(raw, shape) if dtype.code.startswith("O") else _array(raw, dtype, shape, is_fortran)
        self._stack[-1] = built
        if target.slot is not None:
            self._memo[target.slot] = built

    def _objects(self, items: list[Any], shape: tuple[int, ...]) -> list[Any]:
        """Return an object array's items, which are always listed in C order, as nested lists."""
        if not isinstance(items, list) or _count(shape) != len(items):
            raise ValueError(shape)
        for side in reversed(shape[1:] if items else ()):
            self._spend(8 * len(items) + 64 * (len(items) // side))
            items = [items[start : start + side] for start in range(0, len(items), side)]
        return items

    def _put(self, slot: int) -> None:
        value = self._memo[slot] = self._stack[-1]
        if isinstance(value, _Unbuilt):
            value.slot = slot

    def _add(self, container: object) -> None:
        self._containers += 1
        if self._containers > MAX_CONTAINERS:
            raise CifarError(f"holds over {MAX_CONTAINERS:,} lists and arrays; save its pixels as one uint8 array")
        self._stack.append(container)

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise CifarError("repeats its values to many times its own size; save its pixels as one uint8 array")

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        items, self._stack = self._stack, self._outer.pop()
        return items

    def _take(self, count: int) -> memoryview:
        start, self.at = self.at, self.at + count
        if self.at > len(self._view):
            raise CifarError(f"is cut short, at {len(self._view):,} bytes of at least {self.at:,}; {FETCH}")
        return self._view[start : self.at]

    def _unsigned(self, width: int) -> int:
        return int.from_bytes(self._take(width), "little")

    def _line(self) -> bytes:
        line = _LINE.match(self._view, self.at)
        raw = bytes(self._take((line.end() if line else len(self._view) + 1) - self.at))[:-1]
        # Python 2 on Windows wrote protocol 0 with CRLF. In a binary pickle, the same change has altered pixels.
        if raw.endswith(b"\r") and self._view[0] != pickle.MARK[0]:
            raise CifarError(f"had its line endings changed to CRLF, as Git does to text on Windows; {FETCH}")
        return raw.removesuffix(b"\r")


def as_list(values: NDArray[Any]) -> list[Any]:
    """Convert a flat array to a list, first checking for invalid code points, on which numpy fails in C."""
    if (
        values.dtype.kind == "U"
        and np.frombuffer(values.tobytes(), values.dtype.str[0] + "u4").max(initial=0) > 0x10FFFF
    ):
        raise CifarError(f"holds damaged text; {FETCH}")
    return list(values.tolist())


def _global(module: str, name: str) -> _Global:
    full = module[:100] + "." + name[:100]
    if not _GLOBALS.fullmatch(full):
        raise CifarError(f"would run {full} when unpickled, and was not run; save it as a dict of arrays and lists")
    return _Global(name)


def _key(value: object) -> str:
    if isinstance(value, bytes | memoryview):
        return decode(bytes(value[:_VIEW_FROM]))
    if isinstance(value, str | int | float | None):
        return str(value)[:_VIEW_FROM]
    raise TypeError(type(value))


def _pairs(items: list[Any]) -> list[tuple[str, Any]]:
    return list(zip(map(_key, items[::2]), items[1::2], strict=True))


def _count(shape: tuple[int, ...]) -> int:
    if len(shape) > 8 or not all(isinstance(side, int) and 0 <= side < 1 << 40 for side in shape):
        raise ValueError("not a shape")
    return math.prod(shape)


def _array(raw: bytes | memoryview, dtype: _Dtype, shape: tuple[int, ...], is_fortran: bool) -> NDArray[Any]:
    if not isinstance(raw, bytes | memoryview) or len(raw) != _count(shape) * dtype.resolve().itemsize:
        raise ValueError("not an array")
    return np.ndarray(shape, dtype.resolve(), raw, order="F" if is_fortran else "C")
