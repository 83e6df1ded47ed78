"""A t-test that may be looked at after every round.

The evidence is the likelihood ratio of a t-statistic under a normal mixture of effect sizes. Without an effect it ever
reaches 1/a with a probability of at most a (Lai, 1976; Wang and Ramdas, "Anytime-valid t-tests and confidence sequences
for Gaussian means with unknown variance", arXiv:2310.03722).
"""

import math

# Of the mixture. This makes the bound tightest from three to ten rounds.
_PRECISION = 0.2


def p_value(t: float, freedom: float, rounds: int) -> float:
    share, square = _share(rounds), min(t, 1e100) ** 2 / freedom
    evidence = math.log(share) / 2 + (freedom + 1) / 2 * (math.log1p(square) - math.log1p(share * square))
    return math.exp(-max(evidence, 0.0))


def quantile(confidence: float, freedom: float, rounds: int) -> float:
    """The t at which `p_value` is 1 less `confidence`. It is infinite while the rounds are too few for any."""
    share = _share(rounds)
    needed = ((1 - confidence) * math.sqrt(share)) ** (-2 / (freedom + 1))
    return math.sqrt(freedom * (needed - 1) / (1 - share * needed)) if share * needed < 1 else math.inf


def _share(rounds: int) -> float:
    return _PRECISION / (_PRECISION + rounds)
