"""Find where a sentence ends (I1). Replay depends on this, so it is part of the format."""

import re

# The end of a sentence and the start of another, but not an English abbreviation or an initial.
_BOUNDARY = re.compile(
    r"(?<!\b[A-Za-z])(?<!\bvs)(?<!\b[DM]r)(?<!\bMs)(?<!\bSt)(?<!\bNo)(?<!\bInc)(?<!\betc)"
    r"[.!?][\"'”’)]?\s+[\"“]?[A-Z]|[。！？]\s*\w|\n\s*(?:\n|[-*] )"
)
_ABBREVIATION = re.compile(
    r"\b(?:[^\W\d_]|[Aa]pprox|[Cc]f|Co|Corp|Dept|[Ee]xcl|Fig|[Ii]ncl|Jr|Ltd|Mrs|Prof|Sr"
    r"|Abb|Abs|[Bb]spw|bzgl|bzw|[Cc]a|[Ee]vtl|exkl|Fa|Fr|[Gg]em|[Gg]gf|Hr|[Ii]nkl|insb|[Ll]t|Mio|Mrd"
    r"|Nr|sog|usw|[Vv]gl|zzgl|Mlle|Mme|Dra|Sra|Srta|Dott|Sig|ej|bijv|np|tzv)\Z"
)
# German and other languages write an ordinal as a number and a full stop.
_ORDINAL_AFTER_ARTICLE = re.compile(
    r"\b(?:ab|am|im|zum|beim|bis|das|de[mnrs]|die|eine[mnrs]?|ins|jede[mnrs]?|seit|vom|zur)"
    r" \d{1,3}\Z",
    re.I,
)
_MONTH = re.compile(
    r"\.\s+(?:Jan(?:uar)?|Jänner|Feb(?:ruar)?|März|Apr(?:il)?|Mai|Ju[nl]i|Aug(?:ust)?"
    r"|Sept?(?:ember)?|Okt(?:ober)?|Nov(?:ember)?|Dez(?:ember)?|Quartal|Halbjahr)\b"
)
_DAY_NUMBER = re.compile(r"(?<![\w.])\d{1,2}\Z")


def find_sentence_end(text: str) -> int | None:
    """Return the index at which the first sentence of `text` ends if another follows, or None."""
    position = 0
    while boundary := _BOUNDARY.search(text, position):
        # A full stop that does not end the sentence can still be followed by a new paragraph.
        if not _is_inside_sentence(text, boundary.start()):
            return boundary.start()
        position = boundary.start() + 1
    return None


def is_one_sentence_in_format_1(text: str) -> bool:
    """Return whether format 1, which knows no ordinals and few abbreviations, accepts `text`."""
    return not _BOUNDARY.search(text)


def _is_inside_sentence(text: str, index: int) -> bool:
    """Return whether `text[index]` is the full stop of an abbreviation or an ordinal."""
    before = " ".join(text[:index].split())
    return text[index] == "." and bool(
        _ABBREVIATION.search(before)
        or _ORDINAL_AFTER_ARTICLE.search(before)
        or (_DAY_NUMBER.search(before) and _MONTH.match(text, index))
    )
