"""Where a change leads: to the reports of its runs, and to the command that finds its commit."""

import dataclasses
import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tqperf.errors import InputError
from tqperf.probe.stages import OPERATIONS
from tqperf.redaction import HIDDEN, redact
from tqperf.report.render import html
from tqperf.report.render.blocks import Phrase
from tqperf.results.location import Location
from tqperf.suites.references import split_git_source
from tqperf.suites.schema import CYCLE
from tqperf.suites.workload import scenario_label
from tqperf.verdicts.changes import Change

UNKNOWN_REPOSITORY = "REPOSITORY"
_SET_BY_BISECT = ("name", "rounds", "ceilings", "check", "variants", "budget_s", "reference")
_PLAIN = re.compile(r"[a-z][\w-]*|\d+x\d+x\d+")  # what YAML reads as the same text without quotes


@dataclass(frozen=True)
class Links:
    pages: Collection[str] = ()  # the runs that have a report
    root: str = ".."  # the store, as an address from the page

    @classmethod
    def from_file(cls, pages: Collection[str], store: Location, page: Path) -> "Links":
        """For a page that lies outside the store."""
        root = store.web_address() or quote(os.path.relpath(store.root, page.resolve().parent), errors="replace")
        return cls(pages, root)

    def to(self, run_id: str) -> str | None:
        return f"{self.root}/runs/{quote(run_id, errors='replace')}/{html.PAGE}" if run_id in self.pages else None

    def within(self, text: str, run_ids: Iterable[str]) -> tuple[str | Phrase, ...]:
        """`text`, with a link wherever it names one of these runs."""
        known = sorted((run_id for run_id in run_ids if run_id in self.pages), key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, known))})", text) if known else [text]
        return tuple(Phrase(part, link=self.to(part)) if number % 2 else part for number, part in enumerate(parts))


def bisect_command(change: Change) -> str | None:
    """For a slowdown between two known commits. It measures that one cell with the settings of the first slow run."""
    good, bad, run = change.last_good.reading, change.first_bad.reading, change.first_bad.run
    if change.state in ("improved", "host") or not (
        run and bad.cell and good.commit and bad.commit and good.commit != bad.commit
    ):
        return None
    name, scale, payload, op = bad.cell
    variant = (run.suite.get("variants") or {}).get(name)
    if not variant:
        return None
    # A manifest does not name its suite's file, so the command spells out how the suite differs from a shipped one.
    base_name, base = _shipped(run.name)
    wanted = {key: value for key, value in run.suite.items() if key not in _SET_BY_BISECT}
    if scripts := [each for each in wanted.get("scenario", ()) if scenario_label(each) == scale]:
        wanted["scenario"] = scripts
    else:
        wanted |= {"payloads": [payload], "scenario": [CYCLE], "step": base["step"]}
        wanted |= {} if wanted.get("sweep") else {"scales": [scale.partition("/")[0]]}
        if CYCLE in base["scenario"] and any(wanted.get(key) != base[key] for key in ("scales", "payloads")):
            del wanted["scenario"]  # naming either sets the others aside
    overrides = [f"{key}={_yaml(value)}" for key, value in wanted.items() if value != base.get(key)]
    own = _essentials(variant)
    if name in base["variants"] and own == _essentials(base["variants"][name]):
        overrides += [f"variants.{other}=null" for other in base["variants"] if other != name]
    else:
        overrides += ["variants=null", f"variants={_yaml({name: own})}"]
    flags = ["--repo", _repository(variant.get("transferqueue")), "--good", good.commit, "--bad", bad.commit]
    return shlex.join(
        ["tqperf", "bisect", base_name, *overrides, *flags, *["--op", op] * (op in OPERATIONS or bool(scripts))]
    )


@cache
def _shipped(name: str) -> tuple[str, dict[str, Any]]:
    from tqperf.suites.load import SHIPPED, load_suite

    name = name if name in SHIPPED else "quick"
    return name, dataclasses.asdict(load_suite(name))


def _essentials(variant: Mapping[str, Any]) -> dict[str, Any]:
    """Less what is at its default. A variable whose value the store hides comes from the shell's environment."""
    kept = {key: value for key, value in redact(variant).items() if value and key not in ("transferqueue", "optional")}
    if "env" in kept:
        kept["env"] = {key: f"${{oc.env:{key}}}" if HIDDEN in value else value for key, value in kept["env"].items()}
    return {key: value for key, value in kept.items() if (key, value) != ("device", "cpu")}


def _yaml(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) and _PLAIN.fullmatch(item) for item in value):
        return f"[{','.join(value)}]"
    return json.dumps(value, ensure_ascii=False)


def _repository(source: object) -> str:
    if isinstance(source, str) and source.startswith("git+"):
        try:
            return split_git_source(source)[0].replace(f"{HIDDEN}@", "")
        except InputError:
            return UNKNOWN_REPOSITORY
    return source if isinstance(source, str) and os.path.isabs(source) else UNKNOWN_REPOSITORY
