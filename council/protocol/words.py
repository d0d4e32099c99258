"""Normalize text, and find a class's words and phrases in it (P4).

Replay depends on these results, so they are part of the format and use no stemming library.
"""

import re
import unicodedata
from functools import cache, cached_property

from msgspec import Struct

MAX_GAP_WORDS = 5
"""How many words may stand between a verb and its object."""

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han have no spaces. Korean appends its particles.
_UNSPACED_CHARACTER = (
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af]"
)
_CLAUSE_END = r"[.!?;:,](?=\s|$)|\n\s*?(?:\n|[-*+#] )"
_IRREGULAR_FORMS = {
    "build": ("built",),
    "buy": ("bought",),
    "overwrite": ("overwrote", "overwritten"),
    "pay": ("paid",),
    "rebuild": ("rebuilt",),
    "rewrite": ("rewrote", "rewritten"),
    "sell": ("sold",),
    "send": ("sent",),
    "spend": ("spent",),
    "write": ("wrote", "written"),
}
_UNINFLECTED_WORDS = frozenset({"news", "https", "feed", "seed", "need", "ring", "ping", "string"})
NEGATIONS = frozenset({"no", "not", "never", "without", "t", "cannot", "avoid", "prevent"})
_OBJECT_DELIMITERS = frozenset({"for", "in", "on", "when", "if", "that", "with", "about", "by"})
# After one of these, the object is only a modifier: "the users table *component*".
_PROGRAM_NOUNS = (
    "alias animation api attribute badge banner border button check class component "
    "contents css dialog doc documentation endpoint error example feature field fixture flow form "
    "handling header helper icon import input label layout link loader logic margin message "
    "command migration method modal option padding page parameter parser prop reference reset "
    "route screen section style support tab template test type ui validation variable view "
    "warning widget"
)


class Act(Struct, frozen=True):
    """A phrase that consists of one of `verbs`, followed by one of `objects` if there are any.

    Both are comma-separated. The verbs match inflected, and the objects as written.
    """

    verbs: str
    objects: str = ""


def fold_text(text: str) -> str:
    """Return `text` case-folded and NFKC-normalized, without invisible format characters."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(character for character in folded if unicodedata.category(character) != "Cf")


def normalize_words(text: str) -> str:
    """Return the folded words of `text`, each with one space before and after it."""
    return " " + " ".join(re.findall(r"[^\W_]+", fold_text(text))) + " "


class ParsedText:
    """A title, description or question, split into words on demand."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _words(self) -> list[str]:
        return split_words(self._text)

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset(self._words)

    @cached_property
    def _clauses(self) -> list[list[str]]:
        text = re.sub(r"[$€£¥](?= ?\d)|[€£¥]", " usd ", fold_text(self._text))
        text = re.sub(r"(?<=\w)_(?=\w)", "", text)  # `USERS_LIMIT` is one word, and not "users".
        return [split_words(clause) for clause in re.split(_CLAUSE_END, text)]

    def has_phrase(self, phrase: str) -> bool:
        """Return whether the words of `phrase` occur in order, each in any inflection."""
        forms = _list_phrase_forms(phrase)
        if not forms or any(self._vocabulary.isdisjoint(word_forms) for word_forms in forms):
            return False
        # Bit N of `prefixes` is set if the last N words read are the first N of the phrase.
        masks: dict[str, int] = {}
        for index, word_forms in enumerate(forms, 1):
            masks |= {form: masks.get(form, 0) | 1 << index for form in word_forms}
        prefixes = 0
        for word in self._words:
            if (prefixes := (prefixes | 1) << 1 & masks.get(word, 0)) >> len(forms):
                return True
        return False

    def has_act(self, act: Act) -> bool:
        """Return whether a clause has a verb of `act` that is not negated, and then its object."""
        verbs = _get_all_forms(act.verbs)
        return not verbs.isdisjoint(self._vocabulary) and any(
            word in verbs
            and NEGATIONS.isdisjoint(clause[max(index - 2, 0) : index])
            and _has_object(clause[index + 1 : index + MAX_GAP_WORDS + 5], act.objects)
            for clause in self._clauses
            for index, word in enumerate(clause)
        )


def _has_object(words: list[str], objects: str) -> bool:
    """Return whether one of `objects` is the head of the noun phrase that starts `words`."""
    if not objects:
        return bool(words) and words[0] not in _get_all_forms(_PROGRAM_NOUNS)
    for start, word in enumerate(words[: MAX_GAP_WORDS + 1]):
        if word in _OBJECT_DELIMITERS:
            break
        for end in (start + 1, start + 2):
            following = [other for other in words[end : end + 2] if other != "of"][:1]
            is_head = _get_all_forms(_PROGRAM_NOUNS).isdisjoint(following)
            is_head &= _split_list(objects).isdisjoint(words[end : end + 1])
            if is_head and " ".join(words[start:end]) in _split_list(objects):
                return True
    return False


def split_words(text: str) -> list[str]:
    """Return the folded words of `text`. In a script without spaces, each character is one."""
    folded = fold_text(text)
    if folded.isascii():
        return re.findall(r"[a-z0-9]+", folded)
    return re.findall(rf"{_UNSPACED_CHARACTER}|(?:(?!{_UNSPACED_CHARACTER})[^\W_])+", folded)


@cache
def _split_list(items: str) -> frozenset[str]:
    return frozenset(items.split(", "))


@cache
def _get_all_forms(words: str) -> frozenset[str]:
    return frozenset(form for word in split_words(words) for form in _inflect_word(word))


@cache
def _list_phrase_forms(phrase: str) -> list[frozenset[str]]:
    return [
        frozenset(form for base in _list_base_forms(word) for form in _inflect_word(base))
        for word in split_words(phrase)
    ]


def _list_base_forms(word: str) -> list[str]:
    """Return `word`, and each word of three letters or more of which it may be an inflection."""
    if word in _UNINFLECTED_WORDS:
        return [word]
    stems = [word[:-length] + ending for length in (1, 2, 3, 4) for ending in ("", "e", "y")]
    candidates = (base for base in (*stems, *_IRREGULAR_FORMS) if len(base) >= 3)
    return [word, *(base for base in candidates if word in _inflect_word(base))]


def _inflect_word(word: str) -> list[str]:
    """Return `word` with its English plural, past and progressive forms."""
    if len(word) < 2 or not (word.isascii() and word.isalpha()):
        return [word]
    if word.endswith("e"):
        forms = [word + "s", word + "d", word[:-1] + "ing", word + "ing"]
    elif word.endswith("y") and word[-2] not in "aeiou":
        forms = [word[:-1] + "ies", word[:-1] + "ied", word + "ing"]
    else:
        plural = "es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s"
        forms = [word + plural, word + "ed", word + "ing"]
        if word[-2] in "aeiou":
            forms += [word + word[-1] + "ed", word + word[-1] + "ing"]
    return [word, *forms, *_IRREGULAR_FORMS.get(word, ())]
