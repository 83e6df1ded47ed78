"""Finds out, in seconds and before anything is allocated, whether a site can run a suite.

`tqperf doctor [SUITE] [key=value…]` shows what `tqperf run` checks first. A refusal exits 2 and says what to do. What
may go wrong, but cannot be known beforehand, is a warning.

A suite is refused for these:

- Memory: A node has too little free, within its container's limit.
- Segments: A `global_segment_size` that you set cannot hold the payload.
- Ray CPUs: Fewer are free than the controller and the storage units reserve, one each, or a node lacks one for a unit
  that TransferQueue pins to it. `tq.init` would wait for good.
- Devices: A client's node has no free GPU or NPU, or `CUDA_VISIBLE_DEVICES` or `ASCEND_RT_VISIBLE_DEVICES` hides them.
  NPU data is refused on Mooncake, because TransferQueue would hand it device addresses.
- GPU memory: The clients do not fit the emptiest GPU. Each needs 0.5 GiB, its payload and GDR's staging buffer, and a
  GDR reader a second payload. It is a warning if they fit only some GPUs, or if `nvidia-smi` gives no figure.
- RDMA ports: No port is active, has a writable file in `/dev/infiniband` and is allowed by `device_name`,
  `MC_MS_FILTERS`, `MC_TE_FILTERS` and `MC_IB_PORT`; or none of those has a GID, as in a RoCE pod without a second
  network. It is a warning if only some lack a GID.
- Memlock: Without `CAP_IPC_LOCK`, `ulimit -l` is below what one client pins, counted once for each adapter. It is a
  warning if there is no room for a payload besides.
- Peer memory: For GDR, `nvidia_peermem` is not loaded and `WITH_NVIDIA_PEERMEM=0` does not choose DMA-BUF. Since
  TransferQueue ignores a failed registration, each client also registers its staging buffer as it starts, outside any
  timer, and fails if it cannot.
- `config.yaml`: That of the version under test is malformed.
- Libraries: A node lacks a package, or cannot load Mooncake, Yuanrong, CUDA or `torch_npu`.
- External master: A client's node cannot connect to it.
- Store: It cannot be written.

The variants of a round are alive together if they fit. If they do not, each takes turns with its reference alone, or
else they run one after another, and a warning says why. They do not fit when:

- together they need more memory or Ray CPUs than are free, by the same rules;
- they must share one GPU and may not fit its memory, or there are several GPUs but fewer than all their clients, so
  that Ray would put a writer and its reader on the same one;
- they name the same external Mooncake master, which would put one variant's data in the other's segments.
"""

import contextlib
import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqperf.bench.backends import BY_NAME
from tqperf.bench.backends.base import Demand
from tqperf.bench.hardware import ACCELERATORS, SHARED_BYTES, Fit, Obstacle
from tqperf.bench.payloads.layout import payload_bytes
from tqperf.bench.plan import Group, Plan, VariantPlan, place
from tqperf.bench.scenarios.choose import scripted_workloads
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.bench.settings import chosen_config
from tqperf.cluster.connection import connected
from tqperf.cluster.git import Repository
from tqperf.cluster.libraries import fetch_library
from tqperf.cluster.sources import fetch
from tqperf.cluster.survey import FOREIGN_CONTROLLER, Node, Site, survey_cluster, survey_host
from tqperf.durations import STARTUP_DEADLINE_S
from tqperf.errors import InputError, PreflightError
from tqperf.profiling.pace import worker_pace
from tqperf.suites.references import is_pinned, split_git_source, with_references
from tqperf.suites.schema import CYCLE, Suite, Variant
from tqperf.suites.workload import Workload, workloads
from tqperf.units import format_bytes


def describe(problems: Sequence[Obstacle]) -> list[str]:
    """One line for each problem, however many variants have it."""
    variants: dict[str, list[str]] = defaultdict(list)
    for problem in problems:
        variants[problem.text] += [f"'{problem.variant}'"] if problem.variant else []
    return [f"For {' and '.join(names)}: {text}" if names else text for text, names in variants.items()]


def _checks(suites: Sequence[Suite]) -> dict[str, str]:
    """The checks that a survey must run for these suites."""
    variants = [variant for suite in suites for variant in suite.variants.values()]
    wanted = [need for variant in variants for need in BY_NAME[variant.backend].requirements(variant.config)]
    wanted += [ACCELERATORS[variant.device] for variant in variants if variant.device != "cpu"]
    return {need.ability: need.code for need in wanted}


def survey(suites: Sequence[Suite], joined: bool) -> Site:
    """Look at the cluster that this process has joined, or else at this host."""
    deadline_s = max((suite.startup_deadline_s for suite in suites), default=STARTUP_DEADLINE_S)
    return (survey_cluster if joined else survey_host)(_checks(suites), deadline_s)


def visit(suites: Sequence[Suite], ray_address: str | None) -> Site:
    """Survey the cluster at that address, or else this host. Nothing stays connected or running."""
    with connected(ray_address) if ray_address else contextlib.nullcontext():
        return survey(suites, joined=bool(ray_address))


def check(suite: Suite, ray_address: str | None, demand: Demand | None = None) -> Plan:
    """Preflight alone."""
    return plan(suite, visit([suite], ray_address), demand)


def plan(suite: Suite, site: Site, demand: Demand | None = None) -> Plan:
    """The plan, or a PreflightError with every reason. `demand` replaces what the suite's scales would need."""
    made, problems = examine(suite, site, demand)
    if problems:
        lines = describe(problems)
        separator = "\n  - " if len(lines) > 1 else " "
        raise PreflightError(separator.join([f"The suite '{suite.name}' cannot run here.", *lines]))
    return made


def examine(suite: Suite, site: Site, demand: Demand | None = None) -> tuple[Plan, list[Obstacle]]:
    _check_reference(suite.reference)
    suite, groups = with_references(_with_pace(suite)), _groups(suite, site, demand)
    problems = [*_site_problems(suite, site)]
    works = (work for group in groups for work in group.workloads)
    variants, warnings = [], [text for work in works if isinstance(work, ScriptedWork) for text in work.script.warnings]
    for name, variant in suite.variants.items():
        prepared = _prepare(name, variant, suite, groups)
        own = list(dict.fromkeys(_variant_problems(prepared, suite, site, groups)))
        if variant.optional and (unloadable := [problem for problem in own if problem.library]):
            warnings.append(f"Variant '{name}' is left out: {unloadable[0].text}")
        else:
            variants.append(prepared)
            problems += own
    if not variants:
        problems += [Obstacle(warning) for warning in warnings]
    problems = list(dict.fromkeys(problems))
    warnings += describe([problem for problem in problems if problem.warning])
    made = Plan(suite, site, variants, groups, warnings)
    if refusals := [problem for problem in problems if not problem.warning]:
        return made, refusals
    teams, apart = form_teams(made)
    return dataclasses.replace(made, teams=teams, warnings=warnings + apart), []


def _with_pace(suite: Suite) -> Suite:
    """With a number in place of a profile's folder, so that the stored run does not need the folder."""
    if not suite.job or not isinstance(suite.job.pace, str):
        return suite
    return dataclasses.replace(suite, job=dataclasses.replace(suite.job, pace=worker_pace(Path(suite.job.pace))))


def _check_reference(reference: str | None) -> None:
    if reference and reference.startswith("git+") and not is_pinned(reference):
        url, ref = split_git_source(reference)
        repository = Repository(url)
        commit = repository.resolve(ref)
        if repository.is_branch(ref):
            raise InputError(f"A reference must stay fixed, and '{ref}' is a branch. It is now at {commit[:12]}.")


def _groups(suite: Suite, site: Site, demand: Demand | None) -> list[Group]:
    by_clients: dict[tuple[int, int], list[Workload]] = defaultdict(list)
    for work in [*workloads(suite), *scripted_workloads(suite)]:
        by_clients[work.writers, work.readers].append(work)
    return [
        Group(place(suite, site, writers, readers), works, demand or _demand(works, suite.seed))
        for (writers, readers), works in by_clients.items()
    ]


def _demand(works: Sequence[Workload], seed: int) -> Demand:
    sizes = [
        (work.bytes, work.values, work.samples)
        if isinstance(work, ScriptedWork)
        else [work.writers * each for each in (payload_bytes(work, seed), work.samples * work.fields, work.samples)]
        for work in works
    ]
    size, values, samples = map(max, zip(*sizes, strict=True))
    return Demand(size, values, works[0].writers + works[0].readers, samples)


def _prepare(name: str, variant: Variant, suite: Suite, groups: Sequence[Group]) -> VariantPlan:
    if (variant.transferqueue or variant.settings) and not BY_NAME[variant.backend].uses_transferqueue:
        raise InputError(f"Variant '{name}': the {variant.backend} backend does not use TransferQueue.")
    if suite.scenario != [CYCLE] and (variant.device != "cpu" or not BY_NAME[variant.backend].uses_transferqueue):
        raise InputError(
            f"Variant '{name}' can only run scenario=cycle: the others need TransferQueue, and data on the CPU."
        )
    source = fetch(variant.transferqueue)
    chosen = chosen_config(name, variant, source) if BY_NAME[variant.backend].uses_transferqueue else variant.config
    nodes = [node for group in groups for node in group.placement.nodes]
    lacking = variant.device != "cpu" and not all(node.free.get(variant.device.upper()) for node in nodes)
    device = "cpu" if lacking and suite.allow_fallback else variant.device
    return VariantPlan(name, variant, device, source, chosen, {each: fetch_library(each) for each in variant.libraries})


def _site_problems(suite: Suite, site: Site) -> Iterator[Obstacle]:
    if site.foreign_controller:
        yield Obstacle(FOREIGN_CONTROLLER, warning=True)
    # The controller and the storage units may land on any node.
    for node in site.nodes:
        if missing := node.facts["missing_modules"]:
            yield Obstacle(
                f"{_where(node, site)} lacks {', '.join(missing)}. Install tqperf in Ray's environment there."
            )


def _variant_problems(variant: VariantPlan, suite: Suite, site: Site, groups: Sequence[Group]) -> Iterator[Obstacle]:
    backend, config = variant.backend, variant.chosen
    try:
        for group in groups:
            for node in group.placement.nodes:
                yield from Fit(variant, group, node, _where(node, site), len(site.nodes)).problems(suite.allow_fallback)
        yield from _cpu_problems(variant, site)
        yield from (Obstacle(text, variant.name, warning=True) for text in backend.check_device(config, variant.device))
    except PreflightError as error:
        yield Obstacle(str(error), variant.name)
    except InputError as error:
        raise InputError(f"Variant '{variant.name}': {error}") from error


def _cpu_problems(variant: VariantPlan, site: Site) -> Iterator[Obstacle]:
    config = variant.chosen
    cpus, free = variant.backend.ray_cpus(config), sum(node.free.get("CPU", 0) for node in site.nodes)
    if cpus > free:
        yield Obstacle(
            f"TransferQueue's controller and storage units reserve {cpus} Ray CPUs, and {free:g} are free. "
            "Start Ray with a larger --num-cpus (it may exceed the cores), or lower num_data_storage_units.",
            variant.name,
        )
        return
    pinned = variant.backend.pinned_cpus(config, site.nodes)
    for node in pinned:
        if pinned.count(node) > node.free.get("CPU", 0):
            yield Obstacle(
                f"{_where(node, site)} has too few free Ray CPUs for the storage units that TransferQueue pins to it. "
                "Give it more, or set required_node_resource to a resource of the other nodes.",
                variant.name,
            )


def _where(node: Node, site: Site) -> str:
    return "This host" if site.embedded else f"Node {node.address}"


def form_teams(plan: Plan) -> tuple[list[list[str]], list[str]]:
    """All variants, or else each with its references, or else each alone; and a warning unless it is all."""
    names = [variant.name for variant in plan.variants]
    if not plan.suite.paired or len(names) == 1:
        return [[name] for name in names], []
    if not (reason := _why_apart(plan, plan.variants)):
        return [names], []
    families: dict[str, list[VariantPlan]] = {}
    for variant in plan.variants:
        families.setdefault(variant.requested.reference_of or variant.name, []).append(variant)
    teams = []
    for family in families.values():
        own = [variant.name for variant in family]
        teams += [[name] for name in own] if len(own) == 1 or _why_apart(plan, family) else [own]
    which = (
        "The variants are" if len(teams) == len(names) else "Each variant takes turns with its reference, but they are"
    )
    return teams, [
        f"{which} measured one after another, because together {reason}. The host's drift then widens their intervals."
    ]


def _why_apart(plan: Plan, variants: Sequence[VariantPlan]) -> str | None:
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
