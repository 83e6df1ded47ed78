"""The config.yaml of the version under test."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.scratch import Scratch
from support.suites import cell, measured

from tqperf.bench import preflight
from tqperf.bench.settings import chosen_config
from tqperf.cluster.sources import Source
from tqperf.errors import InputError, PreflightError
from tqperf.suites.load import load_suite
from tqperf.suites.schema import Variant

UNITS = "num_data_storage_units: "
MULTIPLYING = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(15))


@pytest.fixture
def copy(tmp_path):
    return Scratch(tmp_path / "copy")


def planned(copy, backend, *overrides):
    main = f"variants.main={{backend: {backend}, transferqueue: {copy.folder}}}"
    return preflight.check(load_suite("legacy", [main, "scales=[tiny]", "reference=null", *overrides]), None)


def test_the_versions_own_number_of_units_is_planned_for(copy):
    copy.replace("config.yaml", f"{UNITS}2", f"{UNITS}5")
    (variant,) = planned(copy, "SimpleStorage").variants
    (told,) = planned(copy, "SimpleStorage", "variants.main.config.num_data_storage_units=1").variants
    assert [each.backend.ray_cpus(each.chosen) for each in (variant, told)] == [6, 2]


@pytest.mark.system
def test_the_versions_own_defaults_are_measured(copy, tmp_path, ray_address):
    copy.replace("config.yaml", f"{UNITS}2", f"{UNITS}3")
    copy.replace("config.yaml", "metadata_server: localhost:50050", "metadata_server: P2PHANDSHAKE")
    variants = {name: {"backend": name, "transferqueue": "copy"} for name in ("SimpleStorage", "MooncakeStore")}
    run = measured(tmp_path, ray_address, variants, reference=None, rounds=1).run
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    assert "storage unit 2" in cell(run, "SimpleStorage", "put").nodes
    assert cell(run, "MooncakeStore", "put").metadata == "p2p"


def test_a_version_whose_default_is_rdma_needs_an_adapter(copy):
    copy.replace("config.yaml", "protocol: tcp", "protocol: rdma")
    with pytest.raises(PreflightError, match="no active RDMA adapter"):
        planned(copy, "MooncakeStore", "variants.main.config.device_name=absent")


def test_yuanrong_keeps_the_versions_arguments_and_sizes_its_memory():
    source = Written('backend: {Yuanrong: {worker_args: "--shared_memory_size_mb 8192 --enable_huge_tlb true"}}')
    assert chosen_config("v", Variant("Yuanrong"), source) == {"worker_args": "--enable_huge_tlb true"}


class Written:
    def __init__(self, text):
        self.default_config = lambda: text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "no section 'backend'"),
        (b"5", "not a mapping"),
        (b"- backend", "no section 'backend'"),
        (b"backend: [1", "line 1"),
        (b"<<<<<<< HEAD\nbackend: {}\n=======\n", "line 2"),
        (b"backend: {}\nbackend: {}", "duplicate key"),
        (b"backend: !!bool maybe", "maybe"),
        (b"backend: {a: '${'}", r"${"),
        ("backend: {}".encode("utf-16"), "decode"),
        (MULTIPLYING.encode(), "limit of 20,000 values"),
        (b"backend:", "'backend': it must be a mapping"),
        (b"backend: {}\ncontroller: 3", "'controller': it must be a mapping"),
        (b"backend: {SimpleStorage: [2]}", "'backend.SimpleStorage': it must be a mapping"),
        (b"backend: {SimpleStorage: {num_data_storage_units: two}}", "it must be a whole number"),
        (b"backend: {SimpleStorage: {}}", "has no backend.SimpleStorage.num_data_storage_units"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_one_is_bad_input(tqperf, tmp_path, content, cause):
    package = tmp_path / "transfer_queue"
    package.mkdir()
    (package / "__init__.py").touch()
    if content is not None:
        (package / "config.yaml").write_bytes(content)
    done = tqperf("doctor", "legacy", f"variants.main.transferqueue={tmp_path}", "reference=null")
    assert done.status == 2
    assert "config.yaml" in done.err and "'main'" in done.err and cause in done.err


@given(st.data(), st.sampled_from(["SimpleStorage", "MooncakeStore", "Yuanrong", "RayStore"]))
def test_no_damage_to_a_line_gives_another_error(data, backend):
    lines = [line for line in Source().default_config().splitlines() if line.strip(" #") and "#" not in line]
    at = data.draw(st.integers(0, len(lines) - 1))
    key = lines[at].partition(":")[0]
    lines[at] = data.draw(st.sampled_from(["", key, f"{key}:", f"{key}: [1]", f"{key}: x", f" {lines[at]}", "1: 2"]))
    try:
        chosen = chosen_config("v", Variant(backend), Written("\n".join(lines)))
    except InputError as error:
        assert "malformed config.yaml" in str(error)
    else:
        assert set(chosen) <= set(preflight.BY_NAME[backend].planned)
