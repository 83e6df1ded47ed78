"""Which variants can be alive together, and so be measured in turns."""

import math
from collections.abc import Sequence

from tqperf.bench.hardware import SHARED_BYTES, Fit
from tqperf.bench.plan import Group, Plan, VariantPlan
from tqperf.cluster.survey import Node
from tqperf.units import format_bytes


def form_teams(plan: Plan) -> tuple[list[list[str]], list[str]]:
    """All variants, or else each with its references, or else each alone; and a warning unless it is all."""
    names = [variant.name for variant in plan.variants]
    if not plan.suite.paired or len(names) == 1:
        return [[name] for name in names], []
    if not (obstacle := _obstacle(plan, plan.variants)):
        return [names], []
    families: dict[str, list[VariantPlan]] = {}
    for variant in plan.variants:
        families.setdefault(variant.requested.reference_of or variant.name, []).append(variant)
    teams = []
    for family in families.values():
        own = [variant.name for variant in family]
        teams += [[name] for name in own] if len(own) == 1 or _obstacle(plan, family) else [own]
    which = (
        "The variants are" if len(teams) == len(names) else "Each variant takes turns with its reference, but they are"
    )
    return teams, [
        f"{which} measured one after another, because together {obstacle}. "
        "The host's drift then widens their intervals."
    ]


def _obstacle(plan: Plan, variants: Sequence[VariantPlan]) -> str | None:
    shared = [variant for variant in variants if variant.backend.shares_storage(variant.chosen)]
    masters = [variant.chosen["master_server_address"] for variant in shared]
    if len(set(masters)) < len(masters):
        return "they would store their data in each other's clients, by way of one Mooncake master"
    nodes = plan.site.nodes
    cpus = sum(variant.backend.ray_cpus(variant.chosen) for variant in variants)
    if cpus > (free := sum(node.free.get("CPU", 0) for node in nodes)):
        return f"they reserve {cpus} Ray CPUs, and {free:g} are free"
    for node in nodes:
        pinned = sum(variant.backend.pinned_cpus(variant.chosen, nodes).count(node) for variant in variants)
        # A controller that is already running may have taken a CPU of this node.
        if pinned and pinned + len(variants) > node.free.get("CPU", 0):
            return f"they may need {pinned + len(variants)} Ray CPUs on {node.address}"
    found = (_on_node(plan, variants, group, node) for group in plan.groups for node in group.placement.nodes)
    return next(filter(None, found), None)


def _on_node(plan: Plan, variants: Sequence[VariantPlan], group: Group, node: Node) -> str | None:
    fits = {variant.name: Fit(variant, group, node, node.address, len(plan.site.nodes)) for variant in variants}
    needed = sum(fit.host_bytes() - SHARED_BYTES for fit in fits.values()) + SHARED_BYTES
    if needed > (free := node.facts["available_bytes"]):
        return f"they need about {format_bytes(needed)} of memory on {node.address}, and {format_bytes(free)} is free"
    clients = group.placement.count_on(node)
    for kind in {variant.device for variant in variants} - {"cpu"}:
        users = [fits[variant.name] for variant in variants if variant.device == kind]
        devices = math.floor(node.free.get(kind.upper(), 0))
        if devices >= clients * len(users):
            continue
        # Ray would put one variant's writer and reader on one device, which they do not share when it runs alone.
        if devices > 1 and clients > 1:
            return f"they need {clients * len(users)} {kind.upper()}s on {node.address}, and {devices} are free"
        needed, room = sum(sum(fit.gpu_bytes()) for fit in users), min(node.facts.get("gpu_free_bytes") or [0])
        if kind != "gpu" or needed > room:
            return f"they may not fit in the memory of one {kind.upper()} on {node.address}"
    return None
