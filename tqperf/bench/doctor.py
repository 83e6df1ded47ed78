"""Preflight's findings for several suites, as a report instead of a refusal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tqperf.bench import preflight
from tqperf.cluster.survey import Node
from tqperf.errors import StoreError
from tqperf.report.render.blocks import Block, Bullets, Document, Phrase, Section
from tqperf.results.store import Store
from tqperf.suites.schema import Suite
from tqperf.units import format_bytes

_NODE_KEYS = ("hostname", "cpu_count", "memory_bytes", "available_bytes", "gpus", "npus", "adapters", "versions")


@dataclass(frozen=True)
class SuiteCheck:
    suite: str
    problems: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Diagnosis:
    embedded: bool
    nodes: Sequence[Node]
    store: str | None
    store_problem: str | None
    findings: list[SuiteCheck]


def diagnose(suites: Sequence[Suite], results: str | None, ray_address: str | None) -> Diagnosis:
    label = store_problem = None
    try:
        store = Store(results)
        label = store.location.label
        store.check_writable()
    except StoreError as error:
        store_problem = str(error)
    site = preflight.visit(suites, ray_address)
    findings = []
    for suite in suites:
        plan, problems = preflight.examine(suite, site)
        findings.append(SuiteCheck(suite.name, preflight.describe(problems), list(plan.warnings)))
    return Diagnosis(site.embedded, site.nodes, label, store_problem, findings)


def diagnosis_report(diagnosis: Diagnosis) -> Document:
    evidence: list[Block] = []
    for node in diagnosis.nodes:
        known = node.facts
        lines = [
            f"{known['cpu_count']} cores, load {known['load']:.1f}; "
            f"{format_bytes(known['available_bytes'])} of {format_bytes(known['memory_bytes'])} free",
            f"GPUs: {', '.join(known['gpus']) or 'none'}; NPUs: {known['npus'] or 'none'}; "
            f"active RDMA adapters: {', '.join(known['adapters']) or 'none'}",
            ", ".join(f"{name} {version}" for name, version in known["versions"].items()),
        ]
        title = "This host, with an embedded Ray" if diagnosis.embedded else f"Node {node.address}"
        evidence.append(Section(title, [Bullets(lines)]))
    answer: list[Block] = [diagnosis.store_problem or f"The store {diagnosis.store} is writable."]
    for found in diagnosis.findings:
        verdict = (
            Phrase(f"{found.suite}: cannot run", "bad") if found.problems else Phrase(f"{found.suite}: can run", "good")
        )
        answer += [verdict, Bullets(found.problems + found.warnings)]
    return Document("What can run", answer, evidence)


def diagnosis_json(diagnosis: Diagnosis, errors: list[str]) -> dict[str, Any]:
    return {
        "status": "failed" if errors else "ok",
        "errors": errors,
        "warnings": list(dict.fromkeys(warning for found in diagnosis.findings for warning in found.warnings)),
        "ray": "embedded" if diagnosis.embedded else "existing",
        "store": diagnosis.store,
        "nodes": [
            {"address": node.address, "free": {kind: node.free.get(kind, 0) for kind in ("CPU", "GPU", "NPU")}}
            | {key: node.facts[key] for key in _NODE_KEYS}
            for node in diagnosis.nodes
        ],
        "suites": [
            {
                "name": found.suite,
                "runnable": not found.problems,
                "problems": found.problems,
                "warnings": found.warnings,
            }
            for found in diagnosis.findings
        ],
    }
