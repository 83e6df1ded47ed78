"""How much slower one set of timings is than another, and how sure that is.

The round, a start of fresh processes, is the unit of replication (Kalibera and Jones, "Rigorous Benchmarking in
Reasonable Time", 2013). The error is Tukey's jackknife of the very ratio that is reported, leaving out one round at a
time: of both sides at once if they took turns, which cancels the host's drift, and otherwise of each by itself.

The interval is Student's, around the logarithm of the ratio. Few rounds say little about their own spread, so a paired
cell borrows up to four degrees of freedom from the other cells (Smyth, 2004). With one round in one run, the interval
covers only that start, so nothing is called `slower` or `faster`.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rounds = Sequence[Sequence[float]]

# Below the usual 5%, since real timings have heavier tails than the interval assumes, and the stages need the rest.
ERROR_RATE = 0.04
SAME_CONFIDENCE = 0.95
MOST_ROUNDS = 100
_MOST_GROUPS = 200  # further rounds share a group, which bounds the jackknife's work
_STRANDS = 20  # groups that each run through all rounds, and so differ by the iterations' noise alone
_MOST_BORROWED = 4.0  # degrees of freedom; cells differ too much for more
_DRIFT_FREEDOM = 30
_USUAL_START_VARIANCE = 0.03**2  # only to weigh the cells in a pool
_PRECISION = 0.2  # of a running test's mixture; this makes its bound tightest from three to ten rounds


@dataclass(frozen=True)
class Estimate:
    ratio: float
    error: float | None  # standard error of the ratio's logarithm; None when a side has a single timing
    freedom: float
    rounds: tuple[int, int]
    paired: bool = False
    noise: float = 0.0  # if paired: the variance that the iterations' noise alone would give
    borrowed: bool = False  # the spread between starts comes partly from other cells, or from other runs
    drift: float = 0.0  # the part of the variance that allows for the host's drift between two runs

    @property
    def spans_rounds(self) -> bool:
        """Whether the error includes the variation from one start to the next."""
        return max(self.rounds) > 1 or self.borrowed

    def p_value(self, running: bool = False) -> float:
        """With `running`, here and below, the answer holds however often one looks while rounds are added."""
        from scipy.special import stdtr

        if self.error is None or self.ratio == 1:
            return 1.0
        if not self.error:
            return 0.0
        t = abs(math.log(self.ratio)) / self.error
        return running_p_value(t, self.freedom, min(self.rounds)) if running else float(2 * stdtr(self.freedom, -t))

    def interval(self, confidence: float, running: bool = False) -> tuple[float, float] | None:
        if self.error is None:
            return None
        if running:
            quantile = running_quantile(confidence, self.freedom, min(self.rounds))
        else:
            quantile = student_quantile(self.freedom, confidence)
        reach = math.exp(min(quantile * self.error, 50.0)) if self.error else 1.0
        return self.ratio / reach, self.ratio * reach


def estimate_ratio(a: Rounds, b: Rounds, paired: bool = False, totals: tuple[Rounds, Rounds] | None = None) -> Estimate:
    """B's time over A's. Each side is its positive timings, one list a round; if `paired`, turn by turn alike.

    For a part of a time, `totals` are the whole times, which choose each side's middle half.
    """
    left, right = (_Timings(side, ranks) for side, ranks in zip((a, b), totals or (a, b), strict=True))
    ratio, rounds = right.mean / left.mean, (len(a), len(b))
    if max(rounds) == 1 and min(len(a[0]), len(b[0])) < 2:
        return Estimate(ratio, None, 0, rounds, paired)
    if paired:
        noise, freedom = _strand_variance(right.without_strands() - left.without_strands(), left.count)
        variance = noise
        if len(a) > 1:
            variance, freedom = _variance(right.without_rounds() - left.without_rounds())
        return Estimate(ratio, math.sqrt(variance), freedom, rounds, paired, noise)
    repeated = [_variance(side.without_rounds()) for side in (left, right) if len(side.sizes) > 1]
    if len(repeated) == 1:
        # The side with one start is taken to vary between starts as the other does.
        [(variance, freedom)] = repeated
        return Estimate(ratio, math.sqrt(variance * (freedom + 2)), freedom, rounds)
    spreads = repeated or [_strand_variance(side.without_strands(), side.count) for side in (left, right)]
    return Estimate(ratio, *_welch(spreads), rounds)


def with_drift(estimate: Estimate, deviation: float) -> Estimate:
    """For sides from separate runs, of which each is off by this deviation of the logarithm however long it lasts."""
    if estimate.error is None:
        return estimate
    drift = 2 * deviation**2
    error, freedom = _welch([(estimate.error**2, estimate.freedom), (drift, _DRIFT_FREEDOM)])
    return dataclasses.replace(estimate, error=error, freedom=freedom, borrowed=True, drift=drift)


def pooled(estimates: Sequence[Estimate], lenders: Sequence[Estimate] = ()) -> list[Estimate]:
    """Paired estimates, each with a spread between starts that leans on that of the others and of `lenders`.

    A few rounds say little of their own spread. This is Smyth's moderated variance (2004), with a prior whose weight is
    capped, since the cells share their processes.
    """
    known = [each for each in (*estimates, *lenders) if each.paired and each.rounds[0] > 1 and each.error is not None]
    if not known:
        return list(estimates)
    weights = [each.freedom / (each.noise * each.rounds[0] + _USUAL_START_VARIANCE) ** 2 for each in known]
    excesses = [((each.error or 0) ** 2 - each.noise) * each.rounds[0] for each in known]
    between_starts = max(0.0, float(np.average(excesses, weights=weights)))
    all_freedom = sum(each.freedom for each in known)

    def leaning(estimate: Estimate) -> Estimate:
        if not estimate.paired or estimate.error is None:
            return estimate
        own = estimate.freedom if estimate.rounds[0] > 1 else 0.0
        lent = min(_MOST_BORROWED, (all_freedom - own) / 2)
        prior = estimate.noise + between_starts / estimate.rounds[0]
        variance = max((own * estimate.error**2 + lent * prior) / (own + lent), estimate.noise)
        return dataclasses.replace(estimate, error=math.sqrt(variance), freedom=own + lent, borrowed=lent > 0)

    return list(map(leaning, estimates))


def joint_confidence(estimates: Sequence[Estimate], error_rate: float = ERROR_RATE, running: bool = False) -> float:
    """The confidence for each interval that allows for how many there are.

    An interval at this level leaves out 1 exactly when Benjamini and Hochberg's procedure (1995) selects it, so a
    variant compared with itself gets any verdict of change in at most `error_rate` of comparisons, however many
    cells it has.
    """
    ranked = sorted(estimate.p_value(running) for estimate in estimates if estimate.error is not None)
    selected = [rank for rank, p_value in enumerate(ranked, 1) if p_value <= error_rate * rank / len(ranked)]
    return 1 - error_rate * max(selected, default=1) / max(len(ranked), 1)


def judge(estimate: Estimate, confidence: float, tolerance: float, running: bool = False) -> str:
    """`slower` or `faster` needs a change that is both sure and larger than the tolerance."""
    interval = estimate.interval(confidence, running)
    if interval is None:
        return "inconclusive"
    (low, high), limit = interval, 1 + tolerance
    # Two starts of the same code differ, and one round cannot show by how much.
    if estimate.spans_rounds and low > 1 and estimate.ratio > limit:
        return "slower"
    if estimate.spans_rounds and high < 1 and estimate.ratio < 1 / limit:
        return "faster"
    return "same" if low >= 1 / limit and high <= limit else "inconclusive"


def own_confidence(estimate: Estimate, joint: float, tolerance: float, running: bool = False) -> float:
    """The confidence at which one of several estimates is judged.

    Only a cell that has changed can wrongly be called `same`, so that verdict need not allow for the number of the
    others (Berger, "Multiparameter Hypothesis Testing and Acceptance Sampling", 1982).
    """
    is_open = estimate.spans_rounds and judge(estimate, joint, tolerance, running) == "inconclusive"
    return SAME_CONFIDENCE if is_open and judge(estimate, SAME_CONFIDENCE, tolerance, running) == "same" else joint


def rounds_to_settle(estimate: Estimate, confidence: float, tolerance: float, most: int = MOST_ROUNDS) -> int | None:
    """The rounds a side that would give a verdict if ratio and spread stayed; None if over `most` or unknown."""
    if estimate.error is None:
        return None
    change, limit = abs(math.log(estimate.ratio)), math.log1p(tolerance)
    room, confidence = (change, confidence) if change > limit else (limit - change, min(confidence, SAME_CONFIDENCE))
    variance = max(estimate.error**2 - estimate.drift, 0) / sum(1 / count for count in estimate.rounds)
    for count in range(max(3, min(estimate.rounds) + 1), most + 1):
        freedom = count - 1 + _MOST_BORROWED * estimate.borrowed if estimate.paired else 2 * count - 2
        if student_quantile(freedom, confidence) * math.sqrt(2 * variance / count + estimate.drift) < room:
            return count
    return None


def student_quantile(freedom: float, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


class _Timings:
    """One side's. The jackknife takes the logarithm of the middle half's mean without each group in turn."""

    def __init__(self, rounds: Rounds, ranks: Rounds) -> None:
        self._order = np.argsort(np.concatenate(ranks), kind="stable")
        self._times = np.concatenate(rounds)[self._order]
        self.sizes = [len(own) for own in rounds]
        self.count, self.mean = len(self._times), _middle_mean(self._times)

    def without_rounds(self) -> NDArray[np.float64]:
        return self._without(np.repeat(np.arange(len(self.sizes)) % _MOST_GROUPS, self.sizes))

    def without_strands(self) -> NDArray[np.float64]:
        return self._without(np.arange(self.count) % _STRANDS)

    def _without(self, groups: NDArray[np.int_]) -> NDArray[np.float64]:
        groups = groups[self._order]
        return np.log([_middle_mean(self._times[groups != group]) for group in range(groups.max() + 1)])


def _middle_mean(ranked: NDArray[np.float64]) -> float:
    return float(ranked[len(ranked) // 4 : len(ranked) - len(ranked) // 4].mean())


def _variance(left_out: NDArray[np.float64]) -> tuple[float, int]:
    """The jackknife's variance, and its degrees of freedom."""
    return float(left_out.var()) * (len(left_out) - 1), len(left_out) - 1


def _strand_variance(left_out: NDArray[np.float64], count: int) -> tuple[float, int]:
    """Only the timings in the middle half count as degrees of freedom (Yuen, 1974)."""
    variance, freedom = _variance(left_out)
    return variance, min(freedom, count - 2 * (count // 4) - 1)


def _welch(sides: Sequence[tuple[float, float]]) -> tuple[float, float]:
    variance = sum(own for own, _ in sides)
    weight = sum(own**2 / freedom for own, freedom in sides)
    return math.sqrt(variance), variance**2 / weight if weight else sum(freedom for _, freedom in sides)


def running_p_value(t: float, freedom: float, rounds: int) -> float:
    """Of a t-test that may be looked at after every round.

    The evidence is the likelihood ratio of the t-statistic under a normal mixture of effect sizes. Without an effect it
    ever reaches 1/a with a probability of at most a (Lai, 1976; Wang and Ramdas, "Anytime-valid t-tests and confidence
    sequences for Gaussian means with unknown variance", arXiv:2310.03722).
    """
    share, square = _share(rounds), min(t, 1e100) ** 2 / freedom
    evidence = math.log(share) / 2 + (freedom + 1) / 2 * (math.log1p(square) - math.log1p(share * square))
    return math.exp(-max(evidence, 0.0))


def running_quantile(confidence: float, freedom: float, rounds: int) -> float:
    """The t at which `running_p_value` is 1 less `confidence`. It is infinite while the rounds are too few for any."""
    share = _share(rounds)
    needed = ((1 - confidence) * math.sqrt(share)) ** (-2 / (freedom + 1))
    return math.sqrt(freedom * (needed - 1) / (1 - share * needed)) if share * needed < 1 else math.inf


def _share(rounds: int) -> float:
    return _PRECISION / (_PRECISION + rounds)
