"""Selection of installed fonts that cover every character in a figure's labels."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from swarmcast.errors import InputError

BUNDLED_FONT = "DejaVu Sans"
# File name prefixes of the common Chinese fonts on Windows, macOS and Linux. They are tried before all other fonts.
PREFERRED_FONT_PREFIXES = (
    "msyh.", "simhei", "simsun.", "pingfang", "hiragino sans gb", "wqy-", "notosanscjk-regular", "notosanssc",
)  # fmt: skip
MAX_REPORTED_CHARACTERS = 10


def select_fonts(labels: Iterable[str]) -> dict[str, Any]:
    """Return Matplotlib rcParams for its bundled font, with the system fonts that `labels` require as fallbacks.

    Raises `InputError` if no installed font has a glyph for some character.
    """
    missing_characters = {
        character for label in labels for character in label if character.isprintable() and not character.isspace()
    }
    missing_characters -= _find_supported_characters(font_manager.findfont(BUNDLED_FONT), missing_characters)
    families = [BUNDLED_FONT]
    is_all_truetype = True
    # Matplotlib's font cache omits fonts that were installed after its first run, so search the system directly.
    for path in sorted(font_manager.findSystemFonts(), key=_make_sort_key) if missing_characters else ():
        if missing_characters and (supported_characters := _find_supported_characters(path, missing_characters)):
            font_manager.fontManager.addfont(path)
            face_names = [font.name for font in font_manager.fontManager.ttflist if font.fname == path]
            families.append(max(face_names, key=lambda name: name.endswith(" SC")))  # Prefer Simplified Chinese.
            is_all_truetype &= FT2Font(path).get_sfnt_table("maxp")["version"][0] == 1  # type: ignore[index]
            missing_characters -= supported_characters
    if missing_characters:
        examples = "".join(sorted(missing_characters)[:MAX_REPORTED_CHARACTERS])
        raise InputError(
            f"No font on this machine has the characters {examples!r} in the figures' labels. Install one that does, "
            "or remove `figures`. For Chinese, use Noto Sans CJK or WenQuanYi (on Debian and Ubuntu: apt install "
            "fonts-wqy-microhei)."
        )
    # Journals require Type 42 fonts, but that format supports only TrueType outlines.
    return {"font.family": families, "pdf.fonttype": 42 if is_all_truetype else 3}


def _find_supported_characters(font_path: str, characters: set[str]) -> set[str]:
    """Return the subset of `characters` that the font has glyphs for. It is empty for a corrupt or bitmap font."""
    with suppress(OSError, RuntimeError):
        font = FT2Font(font_path)
        if font.scalable and font.get_sfnt_table("maxp") and "lastresort" not in Path(font_path).name.lower():
            return {character for character in characters if font.get_char_index(ord(character))}
    return set()


def _make_sort_key(font_path: str) -> tuple:
    name = Path(font_path).name.lower()
    return [not name.startswith(prefix) for prefix in PREFERRED_FONT_PREFIXES], "regular" not in name, name
