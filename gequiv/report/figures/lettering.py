"""The fonts that can draw a text, and the room that it takes."""

from functools import cache

from matplotlib import font_manager
from matplotlib.textpath import text_to_path

from gequiv.report.wording import wrap_list

_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
)


def legible(text: str) -> str:
    """The text, with an escape such as \\u4e2d for each letter that no known font can draw."""
    return "".join(letter if _font_for(letter) else ascii(letter)[1:-1] for letter in text)


def fonts_for(text: str) -> list[str]:
    return list(dict.fromkeys([_FONTS[0], *filter(None, map(_font_for, text))]))


def inches_of(text: str, size: float) -> float:
    """The width of a legible text's longest line, at a size in points."""
    return max(sum(map(_advance, line)) for line in text.split("\n")) * size / 72


def wrapped(text: str, size: float, inches: float) -> list[str]:
    """Legible lines that are no wider than this."""
    text = legible(text)
    for letters in range(len(text), 1, -1):
        lines = wrap_list(text, letters)
        if inches_of("\n".join(lines), size) <= inches:
            return lines
    return [text]


@cache
def _advance(letter: str) -> float:
    """How far a letter moves the next, in units of the font's size."""
    font = font_manager.FontProperties(family=fonts_for(letter), size=1)
    apart, together = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{letter}|", "||")
    )
    return apart - together


@cache
def _font_for(letter: str) -> str | None:
    for name in _FONTS:
        if name in font_manager.get_font_names():
            path = font_manager.findfont(font_manager.FontProperties(family=[name]))
            if font_manager.get_font(path).get_char_index(ord(letter)):
                return name
    return None
