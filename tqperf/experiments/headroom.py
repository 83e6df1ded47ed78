"""Settles a tuning by the servers' capacity, where this host's times cannot.

With `rl-step` or `stream`, the variants that are not slower than the fastest go by the workers that they can serve. One
serves more than another if that is 15% more, and outside the interval of either. Of those that no other outdoes, the
fastest is the best.
"""

import dataclasses
from collections.abc import Mapping

from tqperf.experiments.race import Place, ranking
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.explaining.capacity import Capacity

_CLEARLY_MORE = 1.15  # workers; starts of one variant differ by less


def limits(assessment: Assessment) -> dict[str, Capacity]:
    """Each variant's server that saturates first."""
    ranked = sorted(assessment.capacity, key=lambda each: -each.saturates_at_workers)
    return {each.variant: each for each in ranked}


def serves_more(one: Capacity, other: Capacity) -> bool:
    is_sure = (
        not other.interval
        or not one.interval
        or (one.saturates_at_workers > other.interval[1] or one.interval[0] > other.saturates_at_workers)
    )
    return is_sure and one.saturates_at_workers > _CLEARLY_MORE * other.saturates_at_workers


def ranking_with_headroom(assessment: Assessment, first_final: int | None) -> tuple[list[Place], str | None]:
    """The places, and the fastest variant if one that is not slower has displaced it by serving more workers."""
    run, first = assessment.run, limits(assessment)
    tolerance = run.manifest.suite["tolerance"]
    places, displaced = ranking(run.iterations, first_final, tolerance), None
    level = [place.variant for place in places if place.verdict != "slower"]
    if level and first.keys() >= set(level):
        # By time, so that of several with as much headroom the fastest wins.
        best = next(name for name in level if not any(serves_more(first[other], first[name]) for other in level))
        if best != level[0]:
            places, displaced = ranking(run.iterations, first_final, tolerance, best), level[0]
        places[1:] = sorted(places[1:], key=lambda place: _order(place, first))
    return [_with_limit(place, first.get(place.variant)) for place in places], displaced


def _order(place: Place, first: Mapping[str, Capacity]) -> tuple[bool, float]:
    is_slower = place.verdict == "slower" or place.variant not in first
    return is_slower, place.ratio if is_slower else -first[place.variant].saturates_at_workers


def _with_limit(place: Place, first: Capacity | None) -> Place:
    if first is None:
        return place
    return dataclasses.replace(
        place, limit=first.process, saturates_at_workers=first.saturates_at_workers, headroom=first.headroom
    )
