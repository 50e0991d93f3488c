"""Finding a font that has the characters of a given text."""

import subprocess
from contextlib import suppress
from functools import cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_WITHOUT_FONTCONFIG = ("Arial Unicode.ttf", "NotoSansCJK-Regular.ttc", "Hiragino Sans GB.ttc", "DejaVuSans.ttf")


class Fonts:
    """Pillow's own font for ASCII, and the system's for other scripts."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._fonts: list[Font] = [ImageFont.load_default(size)]

    def choose(self, text: str) -> tuple[Font, str]:
        """Return a font and the text to draw, which is escaped if no available font has its characters."""
        if text.isascii():
            return self._fonts[0], text
        for font in self._fonts:
            if _covers(font, text):
                return font, text
        for name in (*_matches(frozenset(text)), *_WITHOUT_FONTCONFIG):
            with suppress(OSError, ImportError):
                font = ImageFont.truetype(name, self._size)
                if _covers(font, text):
                    self._fonts.append(font)
                    return font, text
        return self._fonts[0], text.encode("ascii", "backslashreplace").decode()


def _covers(font: Font, text: str) -> bool:
    if not isinstance(font, ImageFont.FreeTypeFont):
        return False
    missing = bytes(font.getmask("\U0010ffff"))
    return all(character.isspace() or bytes(font.getmask(character)) != missing for character in set(text))


@cache
def _matches(characters: frozenset[str]) -> list[str]:
    pattern = "sans:charset=" + " ".join(f"{ord(character):x}" for character in sorted(characters))
    try:
        found = subprocess.run(["fc-match", "--format=%{file}", pattern], capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [found.stdout] if found.stdout else []
