r"""Portable paths. pixmill separates them with `/` everywhere, and these functions translate for the system.

A *rootless* path is an absolute one below one imagined root, so that `"/" + path` leads to the file again. On Windows,
`C:\photos` is `C:/photos`, and `\\host\share` is `UNC:/host/share`.
"""

import os
import re
import sys
from pathlib import Path

_IS_WINDOWS = sys.platform == "win32"
_LITERAL = "\\\\?\\"
"""Windows takes a path that begins so as it stands: of any length, and with names such as `aux` or `etc.` in it."""
_LONGEST = 247


def slashed(path: str) -> str:
    if not _IS_WINDOWS:
        return path
    return re.sub(r"^//\?/(UNC/)?", lambda match: "//" * bool(match[1]), path.replace("\\", "/"))


def absolute(path: str | os.PathLike[str]) -> str:
    return slashed(os.path.abspath(path))


def rootless(path: str) -> str:
    """Convert an absolute path to a rootless one."""
    path = slashed(path)
    return ("UNC:" + path[1:] if _IS_WINDOWS and path.startswith("//") else path).lstrip("/")


def from_any_drive(path: str) -> str:
    """Write an absolute path from the imagined root. A relative path is unchanged."""
    return "/" + rootless(path) if _IS_WINDOWS and os.path.isabs(path) else path


def native(path: bytes) -> bytes:
    """Return a path in the form that the system can open."""
    return os.fsencode(_literal(os.fsdecode(path))) if _IS_WINDOWS else path


def with_room(folder: Path, length: int) -> Path:
    """Return the folder in a form that allows paths of `length` more characters below it."""
    return Path(_literal(str(folder))) if _IS_WINDOWS and len(absolute(folder)) + length > _LONGEST else folder


def _literal(path: str) -> str:
    path = re.sub("^/(?:UNC:(?=/)|(?=[A-Za-z]:(/|$)))", lambda match: "/" * (len(match[0]) > 1), slashed(path))
    drive, rest = os.path.splitdrive(path)
    if not drive or rest[:1] not in ("", "/"):
        drive, rest = os.path.splitdrive(slashed(os.path.join(os.path.abspath(drive or "."), rest)))
    # `abspath` would turn `aux` into a device, and cut the dot off `etc.`.
    whole = drive.replace("/", "\\") + os.path.normpath("/" + rest.lstrip("/"))
    return _LITERAL + ("UNC" + whole[1:] if whole.startswith("\\\\") else whole)


def holds(folder: Path, path: Path) -> bool:
    """Return whether `path` is that folder or lies in it. Neither need exist."""
    top, real = folder.resolve(), path.resolve()
    if sys.platform == "darwin" and top.exists():  # Resolving keeps the letter case and accents as they were typed.
        return any(way.exists() and way.samefile(top) for way in (real, *real.parents))
    return real.is_relative_to(top)
