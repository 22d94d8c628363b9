"""The fonts that a figure's text needs."""

import re
import warnings

from matplotlib import font_manager

from fastvec.core.patterns import lazy_pattern

# Chinese characters, and kana and Hangul, which the same fonts hold.
CJK_CHARACTER = lazy_pattern("[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]")
CHINESE_FONT_FILE = lazy_pattern(
    r"cjk|sourcehan|wqy|pingfang|hiragino|heiti|songti|msyh|simhei|droidsansfallback|notosanssc",
    re.IGNORECASE,
)


def font_families(text: str) -> list[str]:
    """Return the fonts that `text` needs, and warn if it has Chinese but no font does."""
    if not CJK_CHARACTER.search(text):
        return ["DejaVu Sans"]
    if not (fonts := _chinese_fonts()):
        warnings.warn(
            "no font for Chinese is installed, so its characters will be boxes; install Noto Sans "
            "CJK (on Debian and Ubuntu: apt install fonts-noto-cjk), or save as .html",
            stacklevel=2,
        )
    return ["DejaVu Sans", *fonts]


def _chinese_fonts() -> list[str]:
    """Return a list of at most one installed font for Chinese, and register it with matplotlib.

    This searches the disk, since matplotlib's own list misses fonts installed after its first run.
    """
    files = filter(CHINESE_FONT_FILE.search, font_manager.findSystemFonts())
    for path in sorted(files, key=lambda path: ("Regular" not in path, path)):
        if (font := font_manager.get_font(path)).get_char_index(ord("汉")):
            if font.family_name not in font_manager.get_font_names():
                font_manager.fontManager.addfont(path)
            return [font.family_name]
    return []
