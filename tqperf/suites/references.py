"""A reference is a fixed TransferQueue that takes turns with a variant, set up in every other way like it."""

import dataclasses
import re

from tqperf.errors import InputError
from tqperf.suites.git_source import split_git_source
from tqperf.suites.schema import INSTALLED, Suite, Variant

AUTO = "auto"
RELEASE = re.compile(r"v?(\d+(?:\.\d+)+[a-z0-9.]*)")


def with_references(suite: Suite) -> Suite:
    """The suite with a further variant, `NAME@reference`, for each that needs one and has none yet."""
    covered = {variant.reference_of for variant in suite.variants.values()}
    twins = {
        f"{name}@reference": twin(variant, name, INSTALLED if suite.reference == AUTO else suite.reference)
        for name, variant in suite.variants.items()
        if suite.reference and variant.backend != "Ray" and not variant.reference_of and name not in covered
        if suite.reference != AUTO or _moves(variant.transferqueue)
    }
    if taken := twins.keys() & suite.variants.keys():
        raise InputError(f"The name '{min(taken)}' is needed for a reference. Rename that variant.")
    return dataclasses.replace(suite, variants=suite.variants | twins)


def twin(variant: Variant, name: str, source: str) -> Variant:
    return dataclasses.replace(variant, transferqueue=source, reference_of=name)


def versioned_variants(suite: Suite) -> dict[str, Variant]:
    """Those of which two versions can be compared."""
    found = {name: own for name, own in suite.variants.items() if own.backend != "Ray" and not own.reference_of}
    if not found:
        raise InputError(f"No variant of the suite '{suite.name}' uses TransferQueue.")
    return found


def two_versions(suite: Suite, base: str, new: str) -> Suite:
    """Each variant at `new`, with `base` as its reference."""
    variants, sides = versioned_variants(suite), {}
    for name, variant in variants.items():
        prefix = f"{name}@" * (len(variants) > 1)
        sides[f"{prefix}base"] = twin(variant, f"{prefix}new", base)
        sides[f"{prefix}new"] = dataclasses.replace(variant, transferqueue=new)
    return dataclasses.replace(suite, variants=sides, reference=None, check=False)


def is_pinned(git_source: str) -> bool:
    """Whether it names a commit by its id."""
    return bool(re.fullmatch(r"[0-9a-f]{7,40}", split_git_source(git_source)[1]))


def _moves(source: str | None) -> bool:
    if not source or source == INSTALLED or RELEASE.fullmatch(source):
        return False
    return not (source.startswith("git+") and is_pinned(source))
