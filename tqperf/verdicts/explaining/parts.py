"""Which part of a stage differs between two sides."""

from collections.abc import Mapping

from tqperf.probe.inside import Inside
from tqperf.probe.stages import OTHER

_LEADING = 0.5  # of its stage's change


def part_deltas(before: Inside, after: Inside) -> Inside:
    """After less before, for each stage that both sides split in the same way. They add up to the stage's change."""
    return {
        stage: {part: after[stage].get(part, 0.0) - own.get(part, 0.0) for part in own | after[stage]}
        for stage, own in before.items()
        if (own.keys() & after.get(stage, {}).keys()) - {OTHER}
    }


def leading_part(deltas_s: Mapping[str, float]) -> str | None:
    """The part of one stage that makes most of its change, if one does."""
    change = sum(deltas_s.values())
    part = max(deltas_s, key=lambda name: deltas_s[name] * change, default=None)
    return part if part and change and deltas_s[part] / change >= _LEADING else None
