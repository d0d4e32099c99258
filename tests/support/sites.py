"""Build the site of an in-memory record, and inspect a site's files."""

import posixpath
import threading
from contextlib import contextmanager
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from council.advisors import transcript
from council.advisors.events import (
    AdvisorDissent,
    AdvisorStance,
    Baseline,
    Briefing,
    ConsultStart,
    RoleFailure,
    Turn,
)
from council.protocol.entry_codec import compute_digest
from council.queries.inbox import list_items
from council.queries.proposals import get_record_status
from council.services.maintenance import VerifyResult
from council.web.diffs import build_text_diff
from council.web.site import SiteRenderer
from council.web.snapshot import Snapshot
from tests.support.record_builder import HOSTILE, HOSTILE_LINES, RecordBuilder, populate_record


def build_site(builder):
    state, head = builder.state, "e" * 40
    return SiteRenderer(
        Snapshot(
            state,
            f"project{builder.label}",
            head,
            builder.now,
            VerifyResult(True, state.get_series_length("log"), head, []),
            lambda: builder.now,
            lambda proposal: get_record_status(state, proposal, builder.now),
            lambda target, changes: build_text_diff(f"{builder.label}.py", "", builder.text),
            lambda log_entry: builder.transcripts.get(log_entry.transcript_path, b"").decode(),
            lambda member: list_items(state, member, builder.now),
            lambda revision_id: [],
        )
    )


def build_hostile_record():
    builder, name, text = populate_record(RecordBuilder(hostile=True)), HOSTILE, HOSTILE_LINES
    caps = {"panel": name, "models": (name,), "max_tokens": 9, "max_seconds": 9}
    parts = dict.fromkeys(("recommendation", "reasoning", "biggest_risk", "next_action"), text)
    events = [
        ConsultStart(question=text, context=text, advisors=(name,), rounds=1, blind=False, **caps),
        Baseline(model=name, text=text),
        Turn(advisor=name, round=1, model=name, text=text),
        RoleFailure(role=name, round=1, cause="timed-out", message=text),
        Briefing(
            status="complete",
            question=text,
            ask_human=True,
            question_for_human=text,
            dissent=(AdvisorDissent(name, "value", text),),
            stances=(AdvisorStance(name, 1, text),),
            warnings=(text,),
            **parts,
            **caps,
        ),
    ]
    content = transcript.render_transcript(events).encode()
    fields = {"panel": name, "transcript": "consult", "digest": compute_digest(content)}
    entry_id = builder.write_entry("builder", "consultation", text, **fields)
    builder.transcripts[builder.state.log[entry_id].transcript_path] = content
    return builder


class ParsedPage(HTMLParser):
    """The tags, attributes and addresses of a page."""

    def __init__(self, content):
        super().__init__()
        self.tags, self.addresses, self.ids = [], [], set()
        self.feed(content.decode())

    def handle_starttag(self, tag, attributes):
        attribute_map = dict(attributes)
        self.tags.append((tag, attribute_map))
        self.addresses += [attribute_map[name] for name in ("href", "src") if name in attribute_map]
        self.ids.add(attribute_map.get("id"))


def find_broken_links(files):
    """Return (page, URL) for each broken link in `files`, which maps paths to contents."""
    pages = {
        path: ParsedPage(content)
        for path, content in files.items()
        if path.endswith(("html", "xml"))
    }
    broken = []
    for path, markup in pages.items():
        for address in markup.addresses:
            file, _, anchor = address.partition("#")
            target = posixpath.normpath(posixpath.join(path, "..", file)) if file else path
            if target not in files or (anchor and anchor not in pages[target].ids):
                broken.append((path, address))
    return broken


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


class _SilentHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve_directory(directory):
    """Serve `directory` over HTTP on loopback, as a static host would, and yield the base URL."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(_SilentHandler, directory=directory)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
