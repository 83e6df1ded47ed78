"""Self-contained HTML pages: styles and images are inside the file, and nothing is fetched or executed.

A page is a file in `templates/` that starts with `{% extends "base.html.j2" %}` and fills `{% block body %}`.
`{% import "parts.html.j2" as parts %}` gives it `parts.table`, `parts.image` and `parts.notes`.
"""

import base64
from functools import cache

import jinja2

from tqperf import __version__
from tqperf.units import format_bytes, format_seconds


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def render_page(template: str, title: str, **values: object) -> bytes:
    """The page as UTF-8. Every value is escaped; the filters `seconds`, `bytes` and `data_uri` are at hand."""
    return _environment().get_template(template).render(title=title, **values).encode(errors="replace")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tqperf.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(seconds=format_seconds, bytes=format_bytes, data_uri=data_uri)
    environment.globals["version"] = __version__
    return environment
