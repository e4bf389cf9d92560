"""UTF-8 bytes to the 64-bit fingerprints of words and of categories.

Stored models depend on every constant and rule here. So the package has its own table of characters
(data/make_characters.py), and does not ask Python, whose Unicode changes with each release.
"""

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hogwild.kernels.jit import compiled, inlined

TABLE = Path(__file__).with_name("characters.npz")
N_CHARACTERS = 0x30000  # above come rare Chinese characters, and then invisible ones
_FIRST_INVISIBLE = 0xE0000

# A SINGLE is a word by itself: an emoji, or a character of a script with no spaces. A MARK belongs
# to the character before it. So does an ACCENT, but several may be typed in any order.
SPACE, LETTER, SINGLE, MARK, ACCENT = range(5)

u64 = np.uint64  # also as an index, for which Numba then skips its test for negative ones
_EMPTY = u64(0)
_GOLDEN = 0x9E3779B97F4A7C15
_BLANK, _POINT, _ZERO, _NINE, _MINUS = b" .09-"


@inlined
def mix(value: Any) -> Any:
    """SplitMix64's finaliser: each bit of the result depends on all bits of the value."""
    value = (value ^ (value >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> u64(27))) * u64(0x94D049BB133111EB)
    return value ^ (value >> u64(31))


@inlined
def extend(fingerprint: Any, code: Any) -> Any:
    return (fingerprint ^ u64(code)) * u64(_GOLDEN)


def _fingerprint(text: bytes) -> np.uint64:
    return u64(functools.reduce(lambda total, byte: (total ^ byte) * _GOLDEN % 2**64, text, 0))


# Each writer of files spells the two truth values in its own way.
_TRUE, _TRUE_TITLE, _TRUE_UPPER = map(_fingerprint, (b"true", b"True", b"TRUE"))
_FALSE, _FALSE_TITLE, _FALSE_UPPER = map(_fingerprint, (b"false", b"False", b"FALSE"))


@inlined
def category(text: np.ndarray, start: int, stop: int) -> Any:
    """The fingerprint of a whole cell, less the blanks around it. 5.0 is 5, but 05 is not."""
    while start < stop and text[u64(start)] <= _BLANK:
        start += 1
    while start < stop and text[u64(stop - 1)] <= _BLANK:
        stop -= 1
    total = _EMPTY
    for i in range(start, stop):
        if text[u64(i)] == _POINT and _is_whole(text, start, i, stop):
            break
        total = extend(total, text[u64(i)])
    is_true = (total == _TRUE_TITLE) | (total == _TRUE_UPPER)  # `or` would branch, at random
    is_false = (total == _FALSE_TITLE) | (total == _FALSE_UPPER)
    return total ^ u64(is_true) * (total ^ _TRUE) ^ u64(is_false) * (total ^ _FALSE)


@inlined
def _is_whole(text: np.ndarray, start: int, point: int, stop: int) -> bool:
    whole = start < point < stop - 1
    for i in range(start + (text[start] == _MINUS), stop):
        whole &= i == point or _ZERO <= text[i] <= (_NINE if i < point else _ZERO)
        if not whole:
            break
    return whole


@compiled
class Alphabet(NamedTuple):
    """Character c folds to `codes[starts[c]:starts[c + 1]]`: decomposed, and in lower case."""

    starts: np.ndarray
    codes: np.ndarray
    kinds: np.ndarray
    ascii: np.ndarray  # the folded code, or 0 between words

    def split(self, text: np.ndarray, i: int, stop: int, words: np.ndarray) -> int:
        """Fill `words`, which `word_at` reads, and return how many there are."""
        n_words, word, begin, single_end = 0, _EMPTY, i, -1
        while i < stop:
            # With no branch on the ends of words, which cannot be predicted.
            while i < stop and text[u64(i)] < 0x80:
                letter = self.ascii[text[u64(i)]]
                _put(words, n_words, word, begin, i)
                n_words += (letter == 0) & (word != _EMPTY)
                begin = i if word == _EMPTY else begin
                word = extend(word, letter) & (_EMPTY - u64(letter != 0))
                i += 1
            if i == stop:
                break
            character, end = _decode(text, i, stop)
            known = min(character, N_CHARACTERS - 1)
            first = self.starts[known]
            last = self.starts[known + 1] if character < _FIRST_INVISIBLE else first
            for part in range(first, last):
                code, kind = self.codes[part] + character - known, self.kinds[part]
                if kind == LETTER:
                    begin = i if word == _EMPTY else begin
                    word = extend(word, code)
                elif kind >= MARK and word != _EMPTY:
                    word = _marked(word, code, kind)
                elif kind >= MARK and single_end >= i:
                    single, single_begin, _ = word_at(words, n_words - 1)
                    _put(words, n_words - 1, _marked(single, code, kind), single_begin, end)
                elif kind < MARK:
                    _put(words, n_words, word, begin, max(i, begin + 1))
                    n_words += word != _EMPTY
                    _put(words, n_words, extend(_EMPTY, code), i, end)
                    n_words += kind == SINGLE
                    word, single_end = _EMPTY, end if kind == SINGLE else -1
            single_end = end if single_end == i else single_end
            i = end
        _put(words, n_words, word, begin, stop)
        return n_words + (word != _EMPTY)


@inlined
def _put(words: np.ndarray, i: int, word: Any, begin: int, end: int) -> None:
    words[u64(3 * i)], words[u64(3 * i + 1)], words[u64(3 * i + 2)] = word, begin, end


@inlined
def word_at(words: np.ndarray, i: int) -> tuple[Any, Any, Any]:
    """A word's fingerprint, its first byte and its end."""
    return words[u64(3 * i)], np.int64(words[u64(3 * i + 1)]), np.int64(words[u64(3 * i + 2)])


@inlined
def _marked(word: Any, code: int, kind: int) -> Any:
    return word + mix(u64(code)) if kind == ACCENT else extend(word, code)


@inlined
def _decode(text: np.ndarray, i: int, stop: int) -> tuple[int, int]:
    """The character of two to four bytes that starts at i, and where it ends."""
    size = 2 + (text[i] >= 0xE0) + (text[i] >= 0xF0)
    character, end = np.int64(text[i]) & (0x7F >> size), min(i + size, stop)
    for j in range(i + 1, end):
        character = character << 6 | np.int64(text[j]) & 0x3F
    return character, end


@functools.cache
def alphabet() -> Alphabet:
    with np.load(TABLE) as table:
        lengths, shifts, kinds = table["lengths"], table["shifts"], table["kinds"]
    codes = np.repeat(np.arange(N_CHARACTERS, dtype=np.int32), lengths) + shifts
    starts = np.append(0, lengths.cumsum(dtype=np.int64))
    return Alphabet(
        starts, codes, kinds, np.where(kinds == LETTER, codes, 0)[:128].astype(np.uint8)
    )


@functools.cache
def _folds() -> list[str]:
    starts, codes, kinds, _ = alphabet()
    parts = "".join(map(chr, np.where(kinds == SPACE, ord(" "), codes).tolist()))
    return [parts[start:stop] for start, stop in itertools.pairwise(starts.tolist())]


def tidy(phrase: str) -> str:
    """Words as `Alphabet.split` sees them, for people to read."""
    return " ".join(phrase.translate(_folds()).split())
