"""Sphinx's settings. The site is made of the repository's own Markdown, with the README as its first page."""

from pathlib import Path

project = html_title = "tqperf"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*", "build", "results"]
extensions = ["myst_parser"]
myst_heading_anchors = 4
smartquotes = False
html_theme = "furo"
html_copy_source = html_show_copyright = False
html_static_path = html_css_files = ["site.css"]

MANUAL = ("first-run", "review", "nightly", "training-job", "sizing", "gpus", "other-files", "method", "figures")


def add_contents(app, name, source):
    """In the file itself they would clutter the README."""
    if name == root_doc:
        reference = sorted(path.stem for path in Path(app.srcdir, "docs", "reference").glob("*.md"))
        parts = {
            "Manual": [*(f"docs/{page}" for page in (*MANUAL, "architecture")), "CHANGELOG"],
            "Reference": [f"docs/reference/{page}" for page in reference],
        }
        for caption, pages in parts.items():
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```\n"])


def setup(app):
    app.connect("source-read", add_contents)
