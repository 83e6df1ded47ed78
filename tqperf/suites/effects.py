"""Refuses a setting that would have no effect, since its run would pass for a measurement of it.

These are refused:

- `scales`, `payloads`, `writers`, `readers`: Without the scenario `cycle`.
- `sweep`: Without the scenario that its axis belongs to.
- `step`, `job`: Without `rl-step` or `stream`. `polls` needs `rl-step`, `outruns` needs `stream`, `poll_s` either of
  those keys, and `job` needs `probes`.
- `writers`, `readers`: With a sweep over `clients`.
- `hotspots`, `reference`: Without a variant that they apply to. `hotspots` also needs `probes`.
- `steady`: With a scenario other than `cycle`, a soak, `check`, or several versions of TransferQueue.
- `device`: If every payload stays on the CPU.
- `fork=true`: With an accelerator.
- `variants.NAME=null`: Without such a variant.

A file may spell out a default, and an override may take the effect from one of its keys. Several commands read one
file, so these are refused only as overrides:

- `run`: `budget_s`, `tolerance` and `paired=true`, if nothing is compared.
- `ab`: `reference`, `check`, `steady`, a variant's `transferqueue`.
- `bisect`: `steady`.
- `tune`: `rounds`, `reference`, `check`, `ceilings`, `soak_s`, `steady`, a key that is also tried.
- `replay`: All but those that it uses.
"""

import dataclasses
from collections.abc import Collection, Iterator
from functools import reduce

from tqperf.errors import InputError
from tqperf.suites.schema import COPIES, CYCLE, CYCLE_AXES, PROMPTS, RL_STEP, SCENARIOS, STREAM, WORKERS, Suite
from tqperf.suites.workload import workloads

OF_THE_CYCLE = ("scales", "payloads", "writers", "readers")


def check_effects(suite: Suite) -> None:
    """A file's key may lose its effect to an override, and a file may spell out every default."""
    overridden = {key[0] for key in suite.given.overridden}
    for keys, causes, reason in _idle(suite):
        refuse_overrides(suite, keys, reason)
        for key in keys if overridden.isdisjoint(causes) else ():
            if _value(suite, key) != _value(Suite(), key):
                raise InputError(f"'{key}' has no effect: {reason}.")


def may_be_steady(suite: Suite) -> bool:
    """What `steady` leaves out is what would make one version slower than another, or a server too slow for a job."""
    versions = {own.transferqueue for own in suite.variants.values()}
    return suite.scenario == [CYCLE] and len(versions) == 1 and not (suite.reference or suite.check or suite.soak_s)


def refuse_overrides(suite: Suite, keys: Collection[str], reason: str) -> None:
    """For what only one command passes over. The file's own keys stay, since other commands read that file too."""
    for key in keys:
        if any(".".join(path[: key.count(".") + 1]) == key for path in suite.given.overridden):
            raise InputError(f"'{key}' has no effect: {reason}.")


def with_fixed(suite: Suite, command: str, **fixed: object) -> Suite:
    """The suite with the keys that a command sets for itself. An override may agree with it."""
    differing = [key for key, value in fixed.items() if getattr(suite, key) != value]
    refuse_overrides(suite, differing, f"{command} sets it for itself")
    return dataclasses.replace(suite, **fixed)  # type: ignore[arg-type]


def refuse_versions(suite: Suite, command: str) -> None:
    keys = [f"variants.{name}.transferqueue" for name, own in suite.variants.items() if own.transferqueue]
    refuse_overrides(suite, keys, f"{command} chooses the versions")


def check_replay(suite: Suite, variant: str, clients: int) -> None:
    """`suite` is as it was loaded."""
    unused = (
        "name",
        "scenario",
        "sweep",
        "step",
        "job",
        "iterations",
        "rounds",
        "budget_s",
        "tolerance",
        "reference",
        "paired",
    )
    switches = "soak_s", "ceilings", "check", "hotspots", "trim_heap", "steady"
    unused_switches = [key for key in switches if getattr(suite, key)]
    refuse_overrides(suite, [*OF_THE_CYCLE, *unused, *unused_switches], "a replay plays its trace once, as it is")
    others = [f"variants.{name}" for name in suite.variants if name != variant]
    refuse_overrides(suite, others, f"the replay drives '{variant}'. --variant chooses another")
    if clients < 2:
        refuse_overrides(suite, ["reader_nodes"], "a single client is placed as a writer")


def _idle(suite: Suite) -> Iterator[tuple[Collection[str], Collection[str], str]]:
    """Keys without effect in this suite, the keys that make it so, and the reason."""
    if CYCLE not in suite.scenario:
        yield OF_THE_CYCLE, ["scenario"], "it belongs to the scenario cycle. 'step' sizes rl-step and stream"
    if not may_be_steady(suite):
        causes = "scenario", "variants", "reference", "check", "soak_s"
        yield ["steady"], causes, "it is for the scenario cycle of one version, without a soak or a check"
    yield from _idle_in_steps(suite)
    yield from _idle_in_sweeps(suite)
    if suite.hotspots and not suite.probes:
        yield ["hotspots"], ["probes"], "stacks are sampled only with probes=true"
    ours = {name: own for name, own in suite.variants.items() if own.backend != "Ray"}
    if suite.hotspots and not ours:
        yield ["hotspots"], ["variants"], "no variant uses TransferQueue"
    covered = {own.reference_of for own in ours.values()}
    if suite.reference and all(own.reference_of or name in covered for name, own in ours.items()):
        yield ["reference"], ["variants"], "no variant that uses TransferQueue lacks one"
    on_devices = [name for name, own in suite.variants.items() if own.device != "cpu"]
    if on_devices and suite.fork:
        yield ["fork"], ["variants"], "an accelerator does not survive a fork"
    if on_devices and CYCLE in suite.scenario and not any(work.has_tensors for work in workloads(suite)):
        raise InputError(f"'variants.{on_devices[0]}.device' has no effect: these payloads stay on the CPU.")


def _idle_in_steps(suite: Suite) -> Iterator[tuple[Collection[str], Collection[str], str]]:
    if RL_STEP not in suite.scenario and STREAM not in suite.scenario:
        yield ["step", "job"], ["scenario"], "it belongs to the scenarios rl-step and stream"
    if STREAM not in suite.scenario:
        yield ["step.outruns"], ["scenario"], "it belongs to the scenario stream"
    if RL_STEP not in suite.scenario:
        yield ["step.polls"], ["scenario"], "only the scenario rl-step polls"
    if RL_STEP not in suite.scenario and not suite.step.outruns:
        yield ["step.poll_s"], ["scenario", "step"], "only the scenario rl-step polls, and stream with 'step.outruns'"
    if not suite.step.polls and not suite.step.outruns:
        yield ["step.poll_s"], ["step"], "'step.polls' is 0"
    if not suite.probes:
        yield ["job"], ["probes"], "the servers are timed only with probes=true"


def _idle_in_sweeps(suite: Suite) -> Iterator[tuple[Collection[str], Collection[str], str]]:
    over, scenarios = suite.sweep and suite.sweep.over, set(suite.scenario)
    if over in CYCLE_AXES and CYCLE not in scenarios:
        yield ["sweep"], ["scenario"], f"'{over}' belongs to the scenario cycle. A step has 'workers' and 'prompts'"
    if over in (WORKERS, PROMPTS) and scenarios.isdisjoint((RL_STEP, STREAM)):
        yield ["sweep"], ["scenario"], f"'{over}' belongs to the scenarios rl-step and stream. The cycle has 'clients'"
    if over == COPIES and scenarios.issubset(SCENARIOS):
        yield ["sweep"], ["scenario"], "'copies' belongs to a profile, as in scenario=FOLDER"
    if over == "clients":
        yield ["writers", "readers"], ["sweep"], "the sweep over clients sets it"
    if over == PROMPTS:
        yield ["step.prompts"], ["sweep", "step"], "the sweep over prompts sets it"


def _value(suite: Suite, key: str) -> object:
    return reduce(getattr, key.split("."), suite)
