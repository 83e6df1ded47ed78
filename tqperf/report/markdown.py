"""A measuring run as one Markdown page with its charts inside, for the Prefect UI."""

import io
from collections.abc import Iterable, Mapping

from PIL import Image

from tqperf.report import comparison, run_tables, words
from tqperf.report.escape import markdown_table, markdown_text
from tqperf.report.page import data_uri
from tqperf.verdicts.assessment import Assessment

# The page lives in Prefect's database, which gains one every night.
_IMAGE_BUDGET_BYTES = 400_000


def run_markdown(assessment: Assessment, files: Mapping[str, bytes], history: str = "") -> str:
    """`files` is what `publish` returned, and `history` a section of Markdown to show near the top."""
    run = assessment.run
    grids = [*map(run_tables.summary, words.by_scale(assessment)), *comparison.comparison_grids(assessment.comparisons)]
    images = inline_images(files)
    verdict = [*comparison.verdict_lines(assessment.comparisons), *words.headline(assessment)]
    blocks = [
        f"# {markdown_text(run.manifest.name)}: {markdown_text(run.outcome.status)}",
        f"Run {markdown_text(run.run_id)}",
        bullets("Errors", run.outcome.errors),
        history,
        bullets("Summary", verdict),
        *images[:1],
        bullets("Warnings", assessment.warnings),
        *map(_section, [*grids, *run_tables.extras(assessment)]),
        *images[1:],
        bullets("Files", run.files),
    ]
    return "\n\n".join(filter(None, blocks))


def bullets(heading: str, items: Iterable[str]) -> str:
    """A section with a list, or nothing if there are no items."""
    lines = "\n".join(f"- {markdown_text(item)}" for item in items)
    return lines and f"## {heading}\n\n{lines}"


def inline_images(files: Mapping[str, bytes]) -> list[str]:
    """A Markdown image for each PNG among `files` while they fit the budget, then a line that names the rest."""
    blocks, left_out, room = [], [], _IMAGE_BUDGET_BYTES
    for name, data in files.items():
        if not name.endswith(".png"):
            continue
        small = _fewer_colours(data)
        if len(small) <= room:
            room -= len(small)
            blocks.append(f"![{markdown_text(name)}]({data_uri(small)})")
        else:
            left_out.append(name)
    return blocks + [f"More charts are in the run's folder: {markdown_text(', '.join(left_out))}."] * bool(left_out)


def _section(grid: run_tables.Grid) -> str:
    table = markdown_table(grid.header, (["–" if cell is None else cell for cell in row] for row in grid.rows))
    return "\n\n".join([f"## {markdown_text(grid.title)}", table, *map(markdown_text, grid.notes)])


def _fewer_colours(png: bytes) -> bytes:
    buffer = io.BytesIO()
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE).save(buffer, "png")
    return buffer.getvalue()
