import pytest

from tqperf.bench import preflight
from tqperf.cluster.survey import Node, Site
from tqperf.errors import InputError, PreflightError
from tqperf.suites.load import load_suite
from tqperf.units import GIB


def node(address, gpus=0, cpus=8, **facts):
    """A described node: these tests are about the rules, and need no hardware."""
    known = {"hostname": f"host-{address}", "available_bytes": 100 * GIB, "adapters": [], "missing_modules": []}
    return Node(address, known | {"failed_checks": {}} | facts, {"CPU": cpus, "GPU": gpus}, f"id-{address}")


def plan(suite, *overrides, nodes=None):
    return preflight.plan(load_suite(suite, overrides), Site(nodes or [node("a")], embedded=False))


def addresses(made):
    placement = made.groups[0].placement
    return [item.address for item in placement.writers], [item.address for item in placement.readers]


def test_the_writer_is_on_the_head_and_the_reader_on_another_node():
    nodes = [node("a"), node("b"), node("c")]
    assert addresses(plan("quick", nodes=nodes)) == (["a"], ["b"])
    assert addresses(plan("quick", "writers=3", "readers=2", nodes=nodes)) == (["a", "b", "c"], ["b", "c"])
    assert addresses(plan("quick", "writer_nodes=host-c", "reader_nodes=[id-c]", nodes=nodes)) == (["c"], ["c"])
    with pytest.raises(PreflightError, match="No Ray node is called 'z'"):
        plan("quick", "reader_nodes=z", nodes=nodes)


def test_gpu_suites_pass_over_a_head_without_one():
    nodes = [node("head"), *(node(name, gpus=1, adapters=["mlx5_0"]) for name in "ab")]
    assert addresses(plan("gdr", nodes=nodes)) == (["a"], ["b"])


def test_quick_leaves_out_a_mooncake_that_cannot_load_but_other_suites_fail():
    nodes = [node("a", failed_checks={"load Mooncake": "ImportError: libibverbs.so.1"})]
    made = plan("quick", nodes=nodes)
    assert [variant.name for variant in made.variants] == ["simple"]
    assert "libibverbs.so.1" in made.warnings[0] and "apt-get install" in made.warnings[0]
    with pytest.raises(PreflightError, match="cannot load Mooncake"):
        plan("nightly", nodes=nodes)


@pytest.mark.parametrize(
    ("overrides", "nodes", "message"),
    [
        (["scales=[large]"], None, r"needs about 223 GiB of memory"),
        ([], [node("a", cpus=2)], "reserve 3 Ray CPUs, and 2 are free"),
        ([], [node("a", cpus=0), node("b")], "Node a has too few free Ray CPUs"),
        (["variants.simple.config.required_node_resource=ssd"], None, "No node has the Ray resource 'ssd'"),
        ([], [node("a"), node("b", missing_modules=["torch"])], "Node b lacks torch"),
        (["variants.simple.device=gpu"], None, "no free GPU"),
        (["variants.simple.device=npu"], None, "no free NPU"),
        (["variants.mooncake.config.protocol=rdma"], None, "no active RDMA adapter"),
        (["variants.mooncake.config.global_segment_size=1048576"], None, "larger than the segments"),
        (["variants.mooncake.config={protocol: rdma, use_gdr: true}"], [node("a", adapters=["x"])], "device: gpu"),
        (["variants.mooncake.device=npu"], None, "Mooncake would be handed NPU addresses"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(overrides, nodes, message):
    with pytest.raises(PreflightError, match=message):
        plan("quick", *overrides, nodes=nodes)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("config.protocl=tcp", "Did you mean 'protocol'"),
        ("config.protocol=rdm", "Did you mean 'rdma'"),
        ("config.global_segment_size=4GB", "whole number"),
        ("config.offload.enable=true", "Did you mean 'enabled'"),
        ("config.use_gdr=true", "needs `protocol: rdma`"),
        ("config.master_server_address=127.0.0.1:1", "needs metadata_server"),
        ("transferqueue=nowhere", "not a release"),
    ],
)
def test_backend_settings_are_checked_too(override, message):
    with pytest.raises(InputError, match=message):
        plan("quick", f"variants.mooncake.{override}")


def test_auto_init_never_reaches_transferqueue_and_segments_are_sized():
    made = plan("quick", "scales=[medium]", "variants.mooncake.config.auto_init=true")
    config = made.variants[1].config(made.groups[0].demand)
    assert config["auto_init"] is False
    assert 7.5 * GIB < 2 * config["global_segment_size"] < 15 * GIB


def test_allow_fallback_plans_the_host_in_place_of_a_missing_gpu():
    assert [variant.device for variant in plan("gdr", "allow_fallback=true").variants] == ["cpu", "cpu"]


def test_only_gpu_data_with_a_metadata_server_is_warned_of():
    nodes = [node("a", gpus=4, adapters=["mlx5_0"])]
    assert plan("gdr", nodes=nodes).warnings == plan("quick").warnings == []
    (warning,) = plan("gdr", "variants.baseline.config.metadata_server=localhost:1", nodes=nodes).warnings
    assert warning.startswith("For 'baseline': With GPU data and the HTTP metadata server")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("scales=[50000000x1x1]", "in 50,000,000 values"),
        ("variants.main.config.num_data_storage_units=500", "498 more storage units"),
    ],
)
def test_memory_is_counted_for_values_and_units_as_well_as_bytes(override, cause):
    with pytest.raises(PreflightError, match=cause):
        plan("legacy", override, nodes=[node("a", cpus=1000, available_bytes=20 * GIB)])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("config.total_storage_size=100,000", "must be a whole number"),
        ("config.required_node_resource=3", "must be text"),
        ("config.ssd_offload.path=true", "must be text"),
        ("settings.controller.polling_mode=1", "must be true or false"),
        ("settings.controler.polling_mode=true", "Did you mean 'controller'"),
        ("settings.backend.storage_backend=Yuanrong", "belongs in 'variants.main.config'"),
    ],
)
def test_values_are_checked_by_type_even_where_the_default_is_null(override, message):
    with pytest.raises(InputError, match=message):
        plan("legacy", f"variants.main.{override}")
    assert plan("legacy", "variants.main.config.total_storage_size=null", "variants.main.settings.metrics.port=1")


def test_the_sample_with_text_for_a_number_is_refused(samples):
    with pytest.raises(InputError, match=r"'100,000'.*whole number"):
        plan(samples / "misreads" / "suite_text_for_null_default.yaml")


def test_variants_take_turns_together_or_with_their_references_or_not_at_all():
    def teams(gib=100, cpus=16):
        made = plan("nightly", "reference=installed", nodes=[node("a", cpus=cpus, available_bytes=gib * GIB)])
        return made.teams, " ".join(made.warnings)

    assert teams() == ([["simple", "mooncake", "simple@reference", "mooncake@reference"]], "")
    families, warning = teams(gib=8)
    assert families == [["simple", "simple@reference"], ["mooncake", "mooncake@reference"]]
    assert "takes turns with its reference" in warning and "8.00 GiB is free" in warning
    alone, warning = teams(gib=4)
    assert [len(team) for team in alone] == [1] * 4 and "measured one after another" in warning
    assert "they reserve 8 Ray CPUs, and 6 are free" in teams(cpus=6)[1]


def test_variants_on_one_external_master_are_never_alive_together():
    config = "variants.mooncake.config={master_server_address: 'm:1', metadata_server: 'm:2'}"
    made = plan("nightly", "reference=installed", "variants.simple=null", config)
    assert made.teams == [["mooncake"], ["mooncake@reference"]] and "one Mooncake master" in made.warnings[0]


def test_processes_are_forked_for_all_variants_or_for_none():
    nodes = [node("a", gpus=4, installation=("python", "tqperf"))]
    assert plan("quick", "variants.simple.env.TQ_NUM_THREADS='2'", nodes=nodes).forks
    for override in ("fork=false", "variants.simple.env.MALLOC_ARENA_MAX='1'", "variants.simple.device=gpu"):
        assert not plan("quick", override, nodes=nodes).forks
    assert not plan("quick", nodes=[*nodes, node("b", installation=("elsewhere", "tqperf"))]).forks
