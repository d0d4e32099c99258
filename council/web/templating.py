"""The template environment, and the page that replaces the site if the record is unreadable."""

from functools import cache

import jinja2
import msgspec

from council.advisors import transcript as consults
from council.errors import CouncilError
from council.protocol import record_paths
from council.views import labels
from council.web import markup, page_context

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'self'"
)


def get_template(name: str) -> jinja2.Template:
    return _create_environment().get_template(name)


def render_failure_page(error: CouncilError, root: str | None) -> bytes:
    """Return a page that reports `error`. `root` is the site's URL, or None if it is unknown."""
    return get_template("failure.html").render(error=error, root=root).encode()


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("council.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        CONTENT_SECURITY_POLICY=CONTENT_SECURITY_POLICY,
        MAX_LISTED=page_context.MAX_LISTED,
        describe_speaker=consults.format_event_heading,
        list_findings=consults.iter_briefing_sections,
        describe_spending=consults.format_usage,
        labels=labels,
    )
    environment.filters.update(
        format_message=markup.format_message,
        split_document=markup.split_document,
        shorten_id=record_paths.shorten_id,
        format_date=labels.format_date,
        format_time=labels.format_time,
        format_duration=labels.format_duration,
        format_count=labels.format_count,
        to_dict=msgspec.structs.asdict,
        get_event_type=lambda event: event.__struct_config__.tag,
        format_number="{:,}".format,
        format_percent="{:.0%}".format,
    )
    return environment
