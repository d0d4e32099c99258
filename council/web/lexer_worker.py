"""The child process that runs Pygments, whose patterns can backtrack for any length of time.

Each line of stdin is a JSON `[file name, text, timeout in seconds]`, and each line of stdout is
`[HTML lines, processor seconds used]`. Past a timeout, SIGPROF terminates the process.
"""

import json
import signal
import sys
import time
from functools import lru_cache

from markupsafe import escape
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Token

_CSS_CLASSES = {
    Token.Comment: "tc",
    Token.Keyword: "tk",
    Token.Operator.Word: "tk",
    Token.Literal.String: "ts",
    Token.Literal.Number: "tn",
    Token.Name.Builtin: "tn",
    Token.Name.Function: "tf",
    Token.Name.Class: "tf",
    Token.Name.Decorator: "tf",
    Token.Name.Tag: "tf",
    Token.Generic.Heading: "tf",
    Token.Generic.Subheading: "tf",
}


@lru_cache(maxsize=1024)
def _find_lexer(file_name: str) -> Lexer | None:
    lexer_class = find_lexer_class_for_filename(file_name)
    return lexer_class(stripnl=False) if lexer_class else None


def _render_lines(lexer: Lexer, text: str) -> list[str]:
    """Return the HTML of each line of `text`, or [] if `lexer` alters the text."""
    tokens = list(lexer.get_tokens(text))
    if "".join(value for _, value in tokens).removesuffix("\n") != text.removesuffix("\n"):
        return []
    lines: list[list[str]] = [[]]
    for token_type, value in tokens:
        name = next(filter(None, map(_CSS_CLASSES.get, reversed(token_type.split()))), None)
        for index, part in enumerate(value.split("\n")):
            if index:
                lines.append([])
            html = escape(part)
            lines[-1].append(f'<span class="{name}">{html}</span>' if name and part else html)
    return ["".join(parts) for parts in lines]


def serve_requests() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for request in sys.stdin:
        file_name, text, timeout = json.loads(request)
        lexer, start = _find_lexer(file_name), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, timeout)
        lines = _render_lines(lexer, text) if lexer else []
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.write(json.dumps([lines, time.process_time() - start]) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    serve_requests()
