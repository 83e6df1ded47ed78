"""Writes docs/reference/ from the code. With --check it writes nothing, and fails if a page is stale."""

import re
import sys

import yaml
from definitions import ROOT, doc, fields, head_comment, keys, resolve, signature, table

from tqperf.cli.main import build_app
from tqperf.probe.stages import PARTS, STAGES
from tqperf.results.schema import StoredTable
from tqperf.suites.load import SHIPPED

FOLDER = ROOT / "docs" / "reference"
NOTICE = "<!-- Written by `make reference` from the code. Change the docstring or the comment there. -->"
PUBLIC = """
    suites.load:load_suite bench.job:measure experiments.versions:ab :profile
    results.store:Store results.store:Store.run_ids results.store:Store.load results.store:Store.rows results.run:Run
    verdicts.assessment:assess verdicts.assessment:Assessment verdicts.compare:compare_cells verdicts.changes:check
    verdicts.changes:Check stats.steps:find_steps
    report.document:run_document report.publish:render_files report.terminal:print_run report.markdown:run_markdown
    legacy.files:read_old_file legacy.files:import_run legacy.export:legacy_csv
    replay:read_schedule replay:Schedule replay:Shaping replay:read_step_table replay:StepTable.step replay:Step
    traces:analyze traces:Options traces:Analysis
    serving:read_sweep serving:Sweep serving:Point serving:Missing serving:rank serving:Ranking serving:Front
    serving:parse_limit serving:Limit
    flows.breakdown:breakdown flows.replay:replay flows.analyze:analyze flows.serving:serving
"""


def commands():
    text = build_app().generate_docs(output_format="markdown", heading_level=1)
    return {"": doc("cli.main") + "\n\n" + text[re.search(r"(?m)^## tqperf run$", text).start() :]}


def suites():
    shipped = [(f"`{name}`", head_comment(path)) for name, path in SHIPPED.items()]
    return {
        "Shipped suites": table(("Suite", "Measures"), shipped),
        "Keys": keys("suites.schema:Suite") + "\n\n" + doc("suites.load"),
        "Keys of a variant": keys("suites.schema:Variant"),
        "Keys of step": keys("suites.schema:TrainingStep"),
        "Keys of job": keys("suites.schema:TrainingJob"),
        "Keys of sweep": keys("suites.schema:SweepAxis"),
        "Scales and sweeps": doc("suites.workload"),
        "Payloads": doc("bench.payloads.layout"),
        "The TransferQueue under test": doc("cluster.sources"),
        "Libraries under test": doc("cluster.libraries"),
        "Settings without effect": doc("suites.effects"),
    }


def scenarios():
    return {
        "cycle": doc("bench.scenarios.cycle"),
        "A steady cycle": doc("probe.steady"),
        "rl-step": doc("bench.scenarios.rl_step"),
        "stream": doc("bench.scenarios.stream"),
        "A profile": doc("bench.scenarios.recorded"),
        "Cells of a step": doc("results.steps"),
        "Verification": doc("bench.payloads.batch", "bench.scenarios.ledger"),
        "Starts": doc("cluster.forks"),
        "The soak": doc("bench.soaking"),
    }


def stages():
    rows = [(f"`{each.name}`", each.meaning, each.large_with) for each in STAGES.values()]
    parts = table(("Part", "Time spent"), [(f"`{each.name}`", each.meaning) for each in PARTS.values()])
    return {
        "": doc("probe.recorder") + "\n\n" + table(("Stage", "Time spent", "Usually large with"), rows),
        "Parts of a wait": doc("probe.inside") + "\n\n" + parts,
        "Inside Mooncake": doc("probe.transfers"),
        "Attribution": doc("probe.operation"),
        "Missing probes": doc("probe.install"),
        "Cells and percentiles": doc("results.cells"),
        "Cost by process": doc("probe.usage"),
        "Hotspots": doc("probe.sampler"),
        "Ceilings": doc("bench.ceilings"),
        "Findings": doc("verdicts.explaining.findings", "verdicts.assessment", "verdicts.explaining.growth"),
    }


def verdicts():
    return {
        "Of a cell": doc("verdicts.compare"),
        "Of a review": doc("experiments.versions", "report.headline"),
        "Intervals": doc("stats.ratio"),
        "Stopping": doc("verdicts.comparing.settling"),
        "The budget": doc("bench.budget"),
        "Separate runs": doc("verdicts.comparing.sides"),
        "Counted work": doc("bench.counting"),
        "What a change touches": doc("verdicts.comparing.work"),
        "The time of changed code": doc("verdicts.comparing.evidence"),
        "Culprits": doc("verdicts.explaining.hotspots"),
        "Growth": doc("verdicts.drifts", "verdicts.explaining.leaks"),
        "Bisecting": doc("experiments.search"),
        "The knee": doc("verdicts.explaining.load"),
        "Capacity": doc("probe.own_clock", "verdicts.explaining.capacity"),
        "Tuning": doc("experiments.race", "experiments.headroom"),
    }


def history():
    return {
        "Series": doc("verdicts.history.readings", "verdicts.history.restarts"),
        "Changes": doc("verdicts.changes", "report.history"),
        "A reference": doc("suites.references"),
        "Only a change can be blamed": doc("verdicts.comparing.environment"),
        "How steps are found": doc("stats.steps"),
        "Steps in changed code": doc("verdicts.history.edits"),
        "Health": doc("verdicts.history.health"),
        "Events": doc("tasks.check"),
        "Any other series": doc("verdicts.history.series_file"),
    }


def json_keys():
    explaining = "verdicts.explaining."
    entries = {
        "comparisons[].culprits[]": explaining + "hotspots:Culprit",
        "drifts[]": "verdicts.drifts:Drift",
        "drifts[].culprits[]": "verdicts.drifts:DriftCulprit",
        "capacity[]": explaining + "capacity:Capacity",
        "load[]": explaining + "load:LoadCurve",
        "load[].points[]": explaining + "load:LoadPoint",
        "growth[]": explaining + "growth:Growth",
        "growth[].stages[]": explaining + "growth:StageGrowth",
        "findings[]": explaining + "findings:Finding",
        "hotspots[]": explaining + "hotspots:Hotspot",
        "shares[]": explaining + "shares:Share",
        "ranking[]": "experiments.race:Place",
    }
    return {
        "": doc("report.document"),
        "run, ab, tune and report": doc("report.document:run_document"),
        "`comparisons[]`": doc("report.comparison:comparison_json"),
        **{f"`{key}`": fields(name) for key, name in entries.items()},
        "runs": doc("report.listing:listing_json"),
        "check": doc("report.history_words:check_json"),
        "bisect": doc("experiments.bisection_report:bisection_json"),
        "replay": doc("replay.report:replay_json"),
        "analyze": fields("traces.result:Analysis"),
        "`layers{}`": fields("traces.result:Totals"),
        "analyze, of a profile": doc("profiling.summary"),
        "serving": doc("serving.exports"),
    }


def store():
    modules = ("results.rows", "replay.rows", "results.points")
    tables = [each for name in modules for each in vars(resolve(name)).values() if isinstance(each, StoredTable)]

    def columns(stored):
        name = f"{stored.row.__module__.removeprefix('tqperf.')}:{stored.row.__name__}"
        if stored.name == "shapes":
            return "Calls at another shape, with the columns of `iterations`, under the scale that they explain."
        about = "" if stored.row.__doc__.startswith(f"{stored.row.__name__}(") else doc(name)
        is_subject = issubclass(stored.row, resolve("results.rows:Subject"))
        return f"{about}\n\n{fields(name, 'results.rows:Subject' if is_subject else None)}".strip()

    return {
        "": doc("results.store"),
        "Buckets": doc("results.location", "results.writer"),
        "Secrets": doc("redaction", "bench.run_log"),
        "Damage": doc("results.schema", "verdicts.history.runs"),
        "The index of a bucket": doc("results.index"),
        "manifest.json": fields("results.run:Manifest"),
        "status.json": fields("results.run:Outcome"),
        "Columns of both iterations and cells": fields("results.rows:Subject"),
        **{f"The table {each.name}": columns(each) for each in tables},
    }


def reports():
    metrics = [(f"`tqperf_{name}`", text) for name, text in resolve("exports.openmetrics:HELP").items()]
    return {
        "Forms": doc("report.render"),
        "Tables": doc("report.run"),
        "Charts": doc("report.publish"),
        "Exports": doc("exports.sources"),
        "Perfetto": doc("profiling.export"),
        "speedscope": doc("exports.speedscope"),
        "Parquet": doc("exports.parquet"),
        "Metrics": doc("exports.openmetrics") + "\n\n" + table(("Metric", "Holds"), metrics),
    }


def clusters():
    return {
        "Ray": doc("cluster.connection", "bench.plan", "bench.backends.private"),
        "Backends": doc("bench.backends", "bench.backends.mooncake"),
        "What listens": doc("cluster.listeners"),
        "Preflight": doc("bench.preflight"),
        "Memory": doc("bench.hardware"),
        "Observed, not requested": doc("bench.observed"),
        "Failures": doc("bench.processes", "bench.session"),
        "Batch jobs": head_comment("infra/batch/ray-job.sh"),
        "Kubernetes": head_comment("infra/kuberay.yaml"),
    }


def operations():
    deployments = yaml.safe_load((ROOT / "deployments" / "prefect.yaml").read_text())["deployments"]
    rows = [
        (f"`{each['name']}`", each["description"], *(f"`{own['cron']}`" for own in each.get("schedules", ())), "")[:3]
        for each in deployments
    ]
    return {
        "Deployments": table(("Deployment", "Runs", "Schedule"), rows) + "\n\n" + doc("flows.measuring"),
        "What the nights follow": doc("bench.follow"),
        "What a night is": doc("bench.nights"),
        "serve": doc("flows.hosting.serve") + "\n\n" + head_comment("infra/tqperf.service"),
        "A work pool": head_comment("deployments/prefect.yaml"),
        "Compose": head_comment("infra/compose.yaml"),
        "The UI": doc("tasks.flow_runs", "tasks.artifacts"),
    }


def profiles():
    return {
        "What is recorded": doc("profiling.launch", "profiling.recording"),
        "Starved consumers": doc("profiling.polls"),
        "Growth": doc("profiling.growth", "profiling.live"),
        "A worker's pace": doc("profiling.pace:worker_pace"),
        "Comparing two profiles": doc("profiling.steps"),
        "File format": doc("profiling.format"),
    }


def replay():
    return {
        "Traces": doc("replay.schedule"),
        "The unit of time": doc("replay.layouts"),
        "Shaping the load": doc("replay.shaping:Shaping", "replay.shaping") + "\n\n" + keys("replay.shaping:Shaping"),
        "The system under test": doc("replay.job"),
        "Results": doc("replay.summary"),
    }


def traces():
    return {
        "Inputs": doc("traces.readers"),
        "Units and settings": doc("traces.options"),
        "What a trace lacks": doc("traces.caveats"),
        "Presets": doc("traces.presets"),
        "Views and their metrics": doc("traces.views"),
        "Overhead and overlap": doc("traces.intervals"),
        "Bottlenecks": doc("traces.totals"),
        "Call paths": doc("traces.stack"),
        "Outputs": doc("traces.outputs"),
        "DFAnalyzer's spellings": doc("traces.request"),
        "On Ray": doc("traces.loading"),
        "Limits": doc("traces.engine"),
    }


def serving():
    return {
        "What is read": doc("serving.paths", "serving.copies"),
        "Deployments": doc("serving.servers"),
        "Dates": doc("serving.dates"),
        "Units": doc("serving.tools"),
        "GuideLLM": doc("serving.guidellm"),
        "InferenceX": doc("serving.inferencex"),
        "Fronts": doc("serving.ranking"),
        "History": doc("serving.stored"),
    }


def input_files():
    return {
        "Layout": doc("tables.table"),
        "Numbers and dates": doc("tables.values"),
        "The old script's flags": doc("legacy.flags"),
        "Writing its files": doc("legacy.export"),
        "Reading old files": doc("legacy.files", "legacy.columns"),
    }


def python():
    return {"": doc(""), "Names": "\n\n".join(map(signature, PUBLIC.split()))}


PAGES = {
    "commands": ("Commands", commands),
    "suites": ("Suites", suites),
    "scenarios": ("Scenarios", scenarios),
    "stages": ("Stages", stages),
    "verdicts": ("Verdicts", verdicts),
    "history": ("The history", history),
    "json": ("JSON keys", json_keys),
    "store": ("The store", store),
    "reports": ("Reports, exports and metrics", reports),
    "clusters": ("Clusters", clusters),
    "operations": ("Operations", operations),
    "profiles": ("Profiles", profiles),
    "replay": ("Replays", replay),
    "traces": ("I/O traces", traces),
    "serving": ("Serving sweeps", serving),
    "input-files": ("Input files", input_files),
    "python": ("Python", python),
}


def page(title, sections):
    parts = (f"## {heading}\n\n{text}" if heading else text for heading, text in sections().items())
    return "\n\n".join([f"# {title}", NOTICE, *(part.strip() for part in parts)]) + "\n"


def main(arguments):
    wanted = {FOLDER / f"{name}.md": page(*each) for name, each in PAGES.items()}
    found = {path: path.read_text() for path in FOLDER.glob("*.md")}
    stale = sorted(path for path in {*wanted, *found} if wanted.get(path) != found.get(path))
    if "--check" in arguments and stale:
        sys.exit(f"Stale: {', '.join(path.name for path in stale)}. Run `make reference`.")
    for path in stale:
        path.write_text(wanted[path]) if path in wanted else path.unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
