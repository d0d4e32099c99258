"""Match a proposal to the charter's classes, and combine their requirements (P4, P5)."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache

from msgspec import Struct

from council.protocol.builtin_classes import BUILTIN_CLASSES, BuiltinClass, match_builtin_path
from council.protocol.charter import DEFAULT_CLASS, Charter, Class
from council.protocol.model import ClassDeclaration, Proposal, Share
from council.protocol.state import State
from council.protocol.status import is_voided
from council.protocol.words import ParsedText
from council.protocol.words import fold_text as fold_text
from council.protocol.words import normalize_words as normalize_words

_NO_BUILTIN_RULES = BuiltinClass()
# In a translated path pattern, a `*` and the text up to the next `*` of the same path segment.
_INNER_WILDCARD = r"\[\^/\]\*((?:\\[^/]|\[\^?+\]?+[^\]]*+\](?!\*)|[^\\/\[()|$.])*+)(?=\[\^/\]\*)"


class Requirements(Struct):
    """The strictest value of each requirement among a proposal's classes.

    `overseer_classes` names the classes that require an overseer's ratification.
    """

    classes: list[str]
    window: int
    ratifications: int
    overseer_classes: list[str]
    vote: Share | None


class ContentMatch(Struct, frozen=True):
    """A file whose content puts a change in a class. One that `is_unread` is presumed to."""

    path: str
    is_unread: bool = False

    def describe_match(self, class_name: str) -> str:
        if self.is_unread:
            return f"`{self.path}` is over a size limit or in LFS, so it counts as `{class_name}`."
        return f"The lines of `{self.path}` are in the class `{class_name}`."


def match_classes(
    charter: Charter,
    text: str | Sequence[str] = "",
    paths: Sequence[str] = (),
    target: str = "",
    declared: Collection[str] = (),
    format_version: int = 2,
) -> list[Class]:
    """Return the classes that any argument matches. The default class is always first.

    `text` is one text or several. Without `paths`, it is matched as a question.
    """
    texts = [text] if isinstance(text, str) else text
    return [
        proposal_class
        for proposal_class in charter.classes.values()
        if proposal_class.name == DEFAULT_CLASS
        or proposal_class.name in declared
        or target in proposal_class.targets
        or matches_text(proposal_class, texts, format_version, has_diff=bool(paths))
        or find_matching_path(proposal_class, paths, format_version)
    ]


def matches_text(
    proposal_class: Class, texts: Sequence[str], format_version: int, has_diff: bool
) -> bool:
    """Return whether one of `texts` has a word or a phrase of `proposal_class`.

    From format 2, a built-in class needs an act and its object if the proposal `has_diff` (P5).
    """
    builtin = BUILTIN_CLASSES.get(proposal_class.name, _NO_BUILTIN_RULES)
    phrases = tuple(proposal_class.words)
    if format_version < 2 or not has_diff:
        phrases += tuple(builtin.list_words())
    if not (phrases or builtin.acts):
        return False
    if format_version < 2:
        normalized_text = _normalize_texts(tuple(texts))
        return any(phrase in normalized_text for phrase in _normalize_phrases(phrases))
    return any(_has_phrase_or_act(text, phrases, proposal_class.name) for text in texts if text)


def find_matching_path(proposal_class: Class, paths: Sequence[str], format_version: int) -> str:
    """Return the first of `paths` that `proposal_class` matches, or ""."""
    name, pattern = proposal_class.name, proposal_class.pattern
    if format_version < 2:
        builtin_pattern = BUILTIN_CLASSES.get(name, _NO_BUILTIN_RULES).format_1_pattern
        pattern = "|".join(filter(None, [builtin_pattern, pattern]))
    elif pattern:
        pattern = _remove_backtracking(pattern)
    has_builtin_paths = format_version >= 2 and name in BUILTIN_CLASSES
    if not (pattern or has_builtin_paths):
        return ""
    search = re.compile(pattern, re.I | re.S).search
    # `PATH/` lets a directory pattern match a submodule or a symlink.
    suffixes = ("", "/") if format_version >= 2 else ("",)
    for path in paths:
        is_match = (has_builtin_paths and name in match_builtin_path(path)) or (
            pattern
            and any(
                search(form + suffix) for form in {path, fold_text(path)} for suffix in suffixes
            )
        )
        if is_match and not is_excepted(proposal_class, path):
            return path
    return ""


def is_excepted(proposal_class: Class, path: str) -> bool:
    """Return whether the `except` of `proposal_class` exempts the name and lines of `path`."""
    return _matches_exemption(proposal_class.except_pattern, path)


def is_ungoverned(charter: Charter, path: str, format_version: int) -> bool:
    """Return whether `path` may change without a proposal, as far as its name shows (G5).

    A class that matches `path` outranks `ungoverned`. In format 1, only an overseer's class does.
    """
    if not _matches_exemption(charter.ungoverned, path):
        return False
    matched = match_classes(charter, paths=[path], format_version=format_version)[1:]
    return not any(format_version >= 2 or proposal_class.overseer for proposal_class in matched)


def _matches_exemption(pattern: str, path: str) -> bool:
    """Return whether `pattern` matches `path` exactly as written, with its letter case."""
    return bool(pattern and path.isprintable() and re.search(_remove_backtracking(pattern), path))


def list_active_declarations(state: State, proposal: Proposal) -> list[ClassDeclaration]:
    """Return the declarations on `proposal` that are neither dropped nor void."""
    return [
        declaration
        for declaration in proposal.declarations
        if not (state.is_effective(declaration.dropped) or is_voided(state, declaration.header))
    ]


def get_requirements(
    state: State,
    proposal: Proposal,
    paths: Iterable[str] = (),
    duplicates: Iterable[Proposal] = (),
    charter: Charter | None = None,
    content_classes: Iterable[str] = (),
) -> Requirements:
    """Return the requirements of `proposal` under `charter`, by default the current one.

    `paths` are changed in addition to the revision's own. `duplicates` propose the same change.
    `content_classes` match its added lines, in addition to those that the revision states.
    """
    # The charter that a proposal closed with is read in the format of that time (R12).
    format_version = 2 if state.has_format(2, proposal.closed_by if charter else None) else 1
    charter = charter or state.charter
    candidates = [proposal, *duplicates]
    texts = [candidate.title for candidate in candidates]
    if proposal.subject == "question":
        texts += [revision.header.text for revision in proposal.revisions]
    elif proposal.subject == "change" and format_version >= 2:
        texts += [
            revision.header.text for candidate in candidates for revision in candidate.revisions
        ]
    matched = match_classes(
        charter,
        texts,
        [*paths, *(change.path for change in proposal.latest_revision.changes)],
        proposal.latest_revision.target,
        {
            declaration.name
            for candidate in candidates
            for declaration in list_active_declarations(state, candidate)
        }.union(content_classes, proposal.latest_revision.content_classes),
        format_version,
    )
    votes = [proposal_class.vote for proposal_class in matched if proposal_class.vote]
    if proposal.subject != "change":
        threshold_name = {"question": "ordinary"}.get(proposal.subject, proposal.subject)
        votes.append(
            charter.thresholds[proposal.motion.action if proposal.motion else threshold_name]
        )
    window = max(proposal_class.window for proposal_class in matched)
    return Requirements(
        classes=[proposal_class.name for proposal_class in matched],
        window=window if proposal.subject == "change" else 0,
        ratifications=max(proposal_class.ratifications for proposal_class in matched),
        overseer_classes=[
            proposal_class.name for proposal_class in matched if proposal_class.overseer
        ],
        vote=_combine_shares(votes) if votes else None,
    )


def _combine_shares(shares: list[Share]) -> Share:
    highest = max(shares, key=lambda share: (share.part / share.of, share.over))
    return Share(highest.part, highest.of, highest.over, max(share.least for share in shares))


@cache
def _remove_backtracking(pattern: str) -> str:
    """Return `pattern` with an atomic group for each `*` but the last of a path segment."""
    return re.sub(_INNER_WILDCARD, r"(?>[^/]*?\1)", pattern)


_parse_text = lru_cache(maxsize=16)(ParsedText)


@lru_cache(maxsize=1024)  # Replay matches a proposal's texts for each of its entries.
def _has_phrase_or_act(text: str, phrases: tuple[str, ...], class_name: str) -> bool:
    parsed, acts = _parse_text(text), BUILTIN_CLASSES.get(class_name, _NO_BUILTIN_RULES).acts
    return any(map(parsed.has_phrase, phrases)) or any(map(parsed.has_act, acts))


@lru_cache(maxsize=16)
def _normalize_texts(texts: tuple[str, ...]) -> str:
    return normalize_words(" ".join(texts))


@cache
def _normalize_phrases(phrases: tuple[str, ...]) -> list[str]:
    return [normalize_words(phrase) for phrase in phrases if normalize_words(phrase).strip()]
