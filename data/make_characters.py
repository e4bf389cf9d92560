"""Writes hogwild/data/features/characters.npz from Unicode 14, which Python 3.11 has.

Stored models depend on that table, so this script is its record, and not a way to update it.
"""

import unicodedata

import numpy as np

from hogwild.data.features import words

# Thai and Lao, Myanmar, Khmer, kana, and the planes of Chinese characters.
UNSPACED = [(0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007)]
UNSPACED += [(0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2FFFF)]
EMOJI = range(0x1F000, 0x1FB00)  # with room for those that came later
ZERO_WIDTH_SPACE = "\u200b"


def kind(character):
    category, code = unicodedata.category(character), ord(character)
    if category[0] == "M":
        return words.ACCENT if unicodedata.combining(character) else words.MARK
    if category == "So" or code in EMOJI:
        return words.SINGLE
    if category[0] in "LN" or category in ("Cn", "Co") or character == "_":
        return words.SINGLE if any(a <= code <= b for a, b in UNSPACED) else words.LETTER
    return words.SPACE


def fold(character):
    """The character decomposed and in lower case, or nothing if it is invisible."""
    invisible = unicodedata.category(character) == "Cf" and character != ZERO_WIDTH_SPACE
    if invisible or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return ""
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    breaks = sum(kind(part) in (words.SPACE, words.SINGLE) for part in folded)
    # The kernel has room for a word a byte, which a few ligatures of whole phrases would pass.
    return folded if breaks < len(character.encode(errors="replace")) else character


if __name__ == "__main__":
    assert unicodedata.unidata_version == "14.0.0"
    folds = [fold(chr(code)) for code in range(words.N_CHARACTERS)]
    parts = [(ord(part) - code, kind(part)) for code, text in enumerate(folds) for part in text]
    shifts, kinds = np.array(parts, np.int32).T
    lengths = np.array(list(map(len, folds)), np.uint8)
    np.savez_compressed(words.TABLE, lengths=lengths, shifts=shifts, kinds=kinds.astype(np.uint8))
