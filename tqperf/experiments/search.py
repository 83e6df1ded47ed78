"""Bisection over noisy measurements. It knows nothing of git or Ray.

`bisect` names the first slow commit, the stage that grew and the function, and exits 1 if there is one. It measures the
suite with each variant's `transferqueue` set to the commit, so narrow the suite to one cell, as the command that
`tqperf check` prints does. `--op` follows one operation or kind of call. `--max-rounds` (8) limits each step, in place
of the suite's `rounds` and `budget_s`.

1. The two ends take turns, on fresh starts in each round, until some cell is surely `slower` or none is left open. The
   cell with the highest lower bound is followed from then on.
2. The commits between them are taken along first parents; a merge stands for its branch. The ends' counted work shows
   which functions differ in that cell. Only the commits that change one of those are halved, first those in whose
   functions more or fewer lines run. If something differs outside the calls, every commit that changes the package
   counts. If that finds no commit that is slower than the one before it, or meets one that does not run, all the
   commits are halved.
3. Each commit takes turns with both ends, which stay alive from one commit to the next. It is bad if it shows more than
   a third of the whole slowdown and is slower than the good end. It is good if it shows less and the bad end is slower
   than it. A third, and not half, finds the first of two equal steps.
4. One round is enough if the gap is clear beside the spread between starts that the ends showed. Otherwise all three
   start afresh for another. If the rounds run out, the nearer level is taken and the result is marked as not certain.
5. A commit that cannot be loaded or fails a measurement is skipped. If skipped commits lie next to the first slow one,
   the result is a range.
6. The first slow commit and the last good one are compared again on fresh starts. If it is `slower`, that gives its
   ratio and stage. If not, the two are classified afresh and the search goes on from there. After three such tries the
   outcome is `inconclusive`, and no commit is named.

Each step is stored as a run of kind `bisect`, with variants named `NAME@COMMIT`. `tqperf report` opens it and `tqperf
check` leaves it out.
"""

import dataclasses
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

from tqperf.bench.strategy import SoFar, Trial, Work, in_rounds
from tqperf.errors import MeasurementError
from tqperf.experiments.suspects import Suspects
from tqperf.results.rows import Iteration
from tqperf.stats.ratio import Estimate, judge, pooled
from tqperf.verdicts.compare import TOLERANCE, Comparison, compare_matches
from tqperf.verdicts.comparing.settling import WIDEST, running_verdicts
from tqperf.verdicts.comparing.turns import Match, matches

# A commit is slow once it shows this share of the whole slowdown, so that the first of two equal slowdowns is found.
_SLOW_SHARE = 1 / 3
# For each look at a commit in between. A wrong verdict shows at the end, where the answer is measured afresh.
_LOOK_CONFIDENCE = 0.98
_MOST_SEARCHES = 3
_BLATANT = 1.5  # a slowdown that the suite's own iterations show, without further turns


def side(variant: str, commit: str) -> str:
    return f"{variant}@{commit[:10]}"


class DoesNotRunError(MeasurementError):
    def __init__(self, commit: str, reason: str, rounds: int) -> None:
        super().__init__(f"The commit {commit[:10]} does not run. {reason}")
        self.commit, self.rounds = commit, rounds  # that it had come through


@dataclass(frozen=True)
class CommitVerdict:
    """What one commit between the ends turned out to be."""

    commit: str
    verdict: str  # good, bad or skipped
    rounds: int
    ratio: float | None = None  # its time over the good commit's
    certain: bool = True
    reason: str | None = None  # why it was skipped


@dataclass(frozen=True)
class Bisection:
    outcome: str  # found, range (skipped commits hide the first slow one), no_slowdown or inconclusive
    ends: list[Comparison]  # the bad commit against the good one
    candidates: list[str] = dataclasses.field(default_factory=list)  # oldest first; the last is known to be slow
    last_good: str | None = None
    change: Comparison | None = None  # the last candidate against the last good commit
    tried: list[CommitVerdict] = dataclasses.field(default_factory=list)
    untouched: list[str] = dataclasses.field(
        default_factory=list
    )  # left out, as they change nothing that the cell runs

    @property
    def certain(self) -> bool:
        return self.change is not None and all(each.certain for each in self.tried)


class Search:
    """`commits` come after `good`, oldest first, and end with the bad one.

    Trials name each variant at each commit by `side`. Round 0 begins a comparison of the commits in `measuring`.
    """

    measuring: Sequence[str]
    bisection: Bisection  # once the trials are over

    def __init__(
        self,
        good: str,
        commits: Sequence[str],
        variants: Sequence[str],
        most_rounds: int,
        op: str | None = None,
        tolerance: float = TOLERANCE,
        suspects: Callable[[Comparison], Suspects | None] = lambda change: None,
    ) -> None:
        self._find_suspects = suspects
        self._good, self._bad, self._commits = good, commits[-1], list(commits)
        self.variants, self._most_rounds, self._op, self._tolerance = variants, most_rounds, op, tolerance
        self._target: tuple[str, str, str, str] | None = None
        self._lenders: list[Estimate] = []  # the ends' cells, which tell how starts differ
        self._spare_s = 0.0

    @property
    def only(self) -> set[Work] | None:
        """What is left to measure of the commits in `measuring`, once the slowdown's cell is chosen."""
        names = (side(variant, commit) for variant in self.variants for commit in self.measuring)
        return self._target and {(name, self._target[1], self._target[2]) for name in names}

    def trials(self) -> Iterator[Trial]:
        self.bisection = yield from self._search()

    def _search(self) -> Generator[Trial, None, Bisection]:
        ends = yield from self._compare(self._good, self._bad)
        slower = [found for found in ends if found.verdict == "slower"]
        if not slower:
            settled = all(found.verdict != "inconclusive" for found in ends)
            return Bisection("no_slowdown" if settled else "inconclusive", ends)
        change = max(slower, key=lambda found: found.interval[0] if found.interval else 0)
        self._target, self.variants = change.a.key, [change.a.variant]
        tried: list[CommitVerdict] = []
        if (suspects := self._find_suspects(change)) and (found := (yield from self._among(suspects, tried))):
            commit, last_good, confirmed = found
            untouched = [each for each in self._commits if each not in suspects.touching]
            return Bisection("found", ends, [commit], last_good, confirmed or change, tried, untouched)
        doubted: list[CommitVerdict] = []
        for _ in range(_MOST_SEARCHES):
            last_good, window = yield from self._narrow(tried)
            if (last_good, window[-1]) != (self._good, self._bad):
                (change,) = yield from self._compare(last_good, window[-1])
            if change.verdict == "slower":
                return Bisection("found" if len(window) == 1 else "range", ends, window, last_good, change, tried)
            # One of these two was judged wrongly. Whatever followed from it is still true of its own commit.
            doubted = [each for each in tried if each.commit in (last_good, window[-1])]
            tried = [each for each in tried if each not in doubted]
        return Bisection("inconclusive", ends, tried=tried + [dataclasses.replace(s, certain=False) for s in doubted])

    def _among(
        self, suspects: Suspects, tried: list[CommitVerdict]
    ) -> Generator[Trial, None, tuple[str, str, Comparison | None] | None]:
        """The first slow suspect, the commit before it, and their comparison unless they are the ends.

        None if no suspect is slower than the commit before it. What was tried is still true, and the search goes on.
        """
        left = [commit for commit in self._commits if commit in suspects.touching]
        while len(left) > 1:
            likeliest = [commit for commit in left if commit in suspects.working] or left
            # The last is slow if any is, so the one before it tells more.
            at = min(left.index(likeliest[(len(likeliest) - 1) // 2]), len(left) - 2)
            tried.append(found := (yield from self._classify(left[at])))
            if found.verdict == "skipped":
                return None
            left = left[: at + 1] if found.verdict == "bad" else left[at + 1 :]
        if not left:
            return None
        commit, before = left[0], [self._good, *self._commits][self._commits.index(left[0])]
        if (before, commit) == (self._good, self._bad):
            return commit, before, None
        try:
            (change,) = yield from self._compare(before, commit)
        except DoesNotRunError:
            return None
        return (commit, before, change) if change.verdict == "slower" else None

    def _narrow(self, tried: list[CommitVerdict]) -> Generator[Trial, None, tuple[str, list[str]]]:
        """Try commits until the last good commit is known. Returns it, and those after it up to the first slow one."""
        while True:
            verdicts = {each.commit: each.verdict for each in tried} | {self._good: "good", self._bad: "bad"}
            line = [self._good, *self._commits]
            end = next(at for at, commit in enumerate(line) if verdicts.get(commit) == "bad")
            start = max(at for at, commit in enumerate(line[:end]) if verdicts.get(commit) == "good")
            if not (untried := [commit for commit in line[start:end] if commit not in verdicts]):
                return line[start], line[start + 1 : end + 1]
            tried.append((yield from self._classify(untried[len(untried) // 2])))

    def _compare(self, before: str, after: str) -> Generator[Trial, None, list[Comparison]]:
        """On fresh starts, until a slowdown or its absence is sure."""

        def sought_and_lenders(rows: Sequence[Iteration]) -> tuple[list[Match], list[Estimate]]:
            cells = self._matches(rows, before, after)
            others = [match.estimate() for match in cells if not self._is_sought(match)]
            return [match for match in cells if self._is_sought(match)], others + self._lenders

        def is_sure(rows: Sequence[Iteration]) -> bool:
            found, lenders = sought_and_lenders(rows)
            self._spare_s = 0 if any(match.estimate().ratio > _BLATANT for match in found) else math.inf
            verdicts = running_verdicts(found, self._tolerance, lenders)
            clear = any(verdict == "slower" and width <= WIDEST for verdict, width in verdicts)
            return clear or all(verdict in ("same", "faster") for verdict, _ in verdicts)

        rows = (yield from self._rounds([before, after], is_sure, reuse=False)).rows
        found, lenders = sought_and_lenders(rows)
        self._lenders = self._lenders or [match.estimate() for match in self._matches(rows, before, after)]
        return compare_matches(found, self._tolerance, looked=True, lenders=lenders)

    def _classify(self, commit: str) -> Generator[Trial, None, CommitVerdict]:
        """In turns with both ends, which stay alive from one commit to the next while one round is enough."""

        def verdict(rows: Sequence[Iteration], rounds: int = 0) -> CommitVerdict:
            cells = self._matches(rows, self._good, commit) + self._matches(rows, commit, self._bad)
            from_good, to_bad = pooled([one.estimate() for one in cells if self._is_sought(one)], self._lenders)
            slow = math.log(from_good.ratio) > _SLOW_SHARE * math.log(from_good.ratio * to_bad.ratio)
            gap = from_good if slow else to_bad
            certain = gap.spans_rounds and judge(gap, _LOOK_CONFIDENCE, 0) == "slower"
            return CommitVerdict(commit, "bad" if slow else "good", rounds, from_good.ratio, certain)

        try:
            done = yield from self._rounds([self._good, self._bad, commit], lambda rows: verdict(rows).certain, True)
        except DoesNotRunError as error:
            if error.commit != commit:
                raise
            return CommitVerdict(commit, "skipped", error.rounds, reason=str(error))
        return verdict(done.rows, done.rounds)

    def _rounds(
        self, commits: Sequence[str], is_sure: Callable[[Sequence[Iteration]], bool], reuse: bool
    ) -> Generator[Trial, None, SoFar]:
        self.measuring = commits
        sides = {side(variant, commit): commit for variant in self.variants for commit in commits}
        names, ends = list(sides), [name for name in sides if sides[name] in (self._good, self._bad)]

        def next_trial(so_far: SoFar) -> Trial | None:
            for name, error in so_far.errors.items():
                raise DoesNotRunError(sides[name], error, so_far.rounds - 1)
            if so_far.rounds and (is_sure(so_far.rows) or so_far.rounds == self._most_rounds):
                return None
            return Trial(names, self.only, self._spare_s, keep=ends, reuse=reuse and not so_far.rounds)

        return in_rounds(next_trial)

    def _matches(self, rows: Sequence[Iteration], before: str, after: str) -> list[Match]:
        def at(variant: str, commit: str) -> list[Iteration]:
            return [dataclasses.replace(row, variant=variant) for row in rows if row.variant == side(variant, commit)]

        return [match for variant in self.variants for match in matches(at(variant, before), at(variant, after))]

    def _is_sought(self, match: Match) -> bool:
        return self._op in (None, match.a[0].op) and self._target in (None, match.a[0].key)
