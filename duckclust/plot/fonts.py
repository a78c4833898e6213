"""Finds an installed font for text that matplotlib's own cannot draw, such as Korean."""

import warnings
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

FAMILY = "DejaVu Sans"  # It comes with matplotlib.
BOX = "\N{WHITE SQUARE}"
_PREFERRED = "notosanscjk-regular", "applesdgothicneo", "malgun.", "nanumgothic.", "sans-regular", "regular"


def dress(text: Text) -> None:
    """Set a font that has every character of the text. Failing that, draw boxes and say why."""
    words = text.get_text()
    text.set_fontfamily(FAMILY)
    if words.isascii():
        return
    needed = frozenset(words) - {"\n"}
    own = str(font_manager.findfont(font_manager.FontProperties(family=[FAMILY])))
    missing = _missing(own, needed)
    if not missing:
        return
    if path := next((path for path in installed() if not _missing(path, needed)), None):
        text.get_fontproperties().set_file(path)
        return
    text.set_text("".join(BOX if character in missing else character for character in words))
    warnings.warn(
        f"No installed font can draw {words!r}, so the plot shows boxes. Install one that has these characters: "
        "for Korean, Chinese and Japanese, Noto Sans CJK (apt install fonts-noto-cjk).",
        stacklevel=2,
    )


@cache
def installed() -> list[str]:
    """Plain sans-serif fonts first. The system is asked too, since matplotlib's list misses fonts newer than it."""

    def rank(path: str) -> tuple[list[bool], str]:
        return [part not in Path(path).name.lower() for part in _PREFERRED], path

    paths = {*font_manager.findSystemFonts(), *(str(font.fname) for font in font_manager.fontManager.ttflist)}
    return sorted((path for path in paths if "lastresort" not in path.lower()), key=rank)  # Its glyphs are all boxes.


@cache
def _missing(path: str, needed: frozenset[str]) -> frozenset[str]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return needed
    return frozenset(c for c in needed if not (font.scalable and font.get_char_index(ord(c))))
