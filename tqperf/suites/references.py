"""A reference is a fixed TransferQueue that takes turns with a variant, set up in every other way like it.

A slower night can be the host's doing. With `reference`, each variant takes turns with a twin, `NAME@reference`, that
runs a fixed TransferQueue. The history then follows their ratio beside the plain time, in a series such as
`nightly/simple/small/dense/get/vs-0.1.11`. It is the ratio of that run's own comparison, over the turns that both sides
had.

A reference is a release, a folder, a tag, a commit or `installed`; a branch is refused. `nightly` and `gdr` say `auto`,
which sets the installed one beside each variant that follows a folder, or a git ref other than a commit's id.
"""

import dataclasses
import re
from collections.abc import Sequence

from tqperf.errors import InputError
from tqperf.suites.effects import refuse_overrides, refuse_versions, with_fixed
from tqperf.suites.schema import COMPARING_ROUNDS, INSTALLED, Suite, Variant

AUTO = "auto"
RELEASE = re.compile(r"v?(\d+(?:\.\d+)+[a-z0-9.]*)")


def with_references(suite: Suite) -> Suite:
    """The suite with a further variant, `NAME@reference`, for each that needs one and has none yet."""
    twins = _missing_twins(suite)
    # Not when it is loaded: `ab`, `bisect` and `tune` make several variants of one.
    if not _compares(suite):
        keys = [key for key in ("budget_s", "tolerance", "paired") if getattr(suite, key)]
        refuse_overrides(suite, keys, "the suite has one variant and no reference, so nothing is compared")
    if taken := twins.keys() & suite.variants.keys():
        raise InputError(f"The name '{min(taken)}' is needed for a reference. Rename that variant.")
    return dataclasses.replace(suite, variants=suite.variants | twins)


def with_enough_rounds(suite: Suite) -> Suite:
    """Unless somebody chose the number."""
    if suite.rounds == 1 and "rounds" not in suite.given.keys and _compares(suite):
        return dataclasses.replace(suite, rounds=COMPARING_ROUNDS)
    return suite


def twin(variant: Variant, name: str, source: str) -> Variant:
    return dataclasses.replace(variant, transferqueue=source, reference_of=name)


def versioned_variants(suite: Suite) -> dict[str, Variant]:
    """Those of which two versions can be compared."""
    found = {name: own for name, own in suite.variants.items() if own.backend != "Ray" and not own.reference_of}
    if not found:
        raise InputError(f"No variant of the suite '{suite.name}' uses TransferQueue.")
    return found


def two_versions(
    suite: Suite, base: str, new: str, base_libraries: Sequence[str] = (), new_libraries: Sequence[str] = ()
) -> Suite:
    """Each variant at `new`, with `base` as its reference. A side's libraries go before the variant's own."""
    variants, sides = versioned_variants(suite), {}
    refuse_versions(suite, "ab")
    for name, variant in variants.items():
        prefix = f"{name}@" if len(variants) > 1 else ""
        sides[f"{prefix}base"] = twin(_with_libraries(variant, base_libraries), f"{prefix}new", base)
        sides[f"{prefix}new"] = dataclasses.replace(_with_libraries(variant, new_libraries), transferqueue=new)
    plain = with_fixed(suite, "ab", reference=None, check=False, steady=False)
    return with_enough_rounds(dataclasses.replace(plain, variants=sides))


def split_git_source(requested: str) -> tuple[str, str]:
    """URL and ref. An @ before the path belongs to a login, and no ref means the default branch."""
    match = re.fullmatch(r"git\+((?:\w+://[^/]*|[^/@:]+@[^/:]+:)?[^@]*)(?:@(.+))?", requested)
    if not match or not match[1]:
        raise InputError(f"Cannot read '{requested}' as git+URL@REF.")
    return match[1], match[2] or "HEAD"


def is_pinned(git_source: str) -> bool:
    """Whether it names a commit by its id."""
    return bool(re.fullmatch(r"[0-9a-f]{7,40}", split_git_source(git_source)[1]))


def _with_libraries(variant: Variant, libraries: Sequence[str]) -> Variant:
    return dataclasses.replace(variant, libraries=[*libraries, *variant.libraries])


def _compares(suite: Suite) -> bool:
    return len(suite.variants) + len(_missing_twins(suite)) > 1


def _missing_twins(suite: Suite) -> dict[str, Variant]:
    covered = {variant.reference_of for variant in suite.variants.values()}
    return {
        f"{name}@reference": twin(variant, name, INSTALLED if suite.reference == AUTO else suite.reference)
        for name, variant in suite.variants.items()
        if suite.reference and variant.backend != "Ray" and not variant.reference_of and name not in covered
        if suite.reference != AUTO or _moves(variant.transferqueue)
    }


def _moves(source: str | None) -> bool:
    if not source or source == INSTALLED or RELEASE.fullmatch(source):
        return False
    return not (source.startswith("git+") and is_pinned(source))
