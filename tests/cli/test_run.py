import csv
import json
import os
import subprocess
import sys

import pytest
from support.scratch import UNITS, Scratch
from support.suites import write_suite

from tqperf.cluster import facts
from tqperf.legacy.flags import OldFlags
from tqperf.results.store import Store
from tqperf.suites.load import load_suite

OLD_CONFIG = """
metrics: {enabled: true, port: 0}
controller: {sampler: SequentialSampler, polling_mode: false, zmq_info: null}
notes: mine
backend:
  storage_backend: MooncakeStore
  SimpleStorage: {num_data_storage_units: 4}
  MooncakeStore:
    auto_init: %s
    metadata_server: localhost:50050
    master_server_address: 127.0.0.1:50051
    protocol: tcp
    gdr_buffer_size: 536870912
"""
FLIP = """
if self.calls == 3:
    storage_data["field_1"] = storage_data["field_1"].clone()
    storage_data["field_1"][0].view(torch.uint8)[9] ^= 4
"""


def command(*arguments, **env):
    line = [sys.executable, "-m", "tqperf", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, env=os.environ | env)


def test_help_and_mistakes_load_nothing_heavy():
    code = "import sys; from tqperf.cli.main import invoke; invoke(['run', '--help']); invoke(['run', 'x=1']);"
    heavy = "print({'prefect', 'ray', 'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code + heavy], text=True).endswith("set()\n")


def test_a_mistake_is_one_json_document_and_starts_nothing(tqperf, tmp_path):
    done = tqperf("run", "iteratons=3", "--format", "json")
    assert (done.status, done.json["status"]) == (2, "failed")
    assert "Did you mean 'iterations'" in done.json["errors"][0]
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gdr"], "no active RDMA adapter"),
        (["variants.mooncake.config.protocol=rdma"], "no active RDMA adapter"),
        (["scales=[8192x18x100000000]"], "of memory"),
        (["--results", "/proc/tqperf"], "Cannot write to the store"),
        (["--ray-address", "127.0.0.1:1"], "No Ray cluster answers"),
    ],
)
@pytest.mark.cluster
def test_refusals_exit_2_with_their_cause(tqperf, arguments, cause):
    if "RDMA" in cause and facts.gather({})["adapters"]:
        pytest.skip("this host has an RDMA adapter")
    done = tqperf("run", *arguments)
    assert done.status == 2 and cause in done.err


def test_doctor_says_what_runs_and_how_to_mend_the_rest(tqperf):
    done = tqperf("doctor", "quick", "scales=[tiny]", "--format", "json")
    assert (done.status, done.json["suites"][0]["runnable"]) == (0, True)
    done = tqperf("doctor", "quick", "scales=[8192x18x100000000]")
    assert done.status == 2 and "quick: cannot run" in done.out and "Choose a smaller scale" in done.out


def test_the_sample_configs_other_sections_become_settings(samples):
    old = OldFlags(samples / "misreads" / "backend_config_other_sections.yaml", *[None] * 6)
    settings = load_suite(*old.translate(None, [])).variants["main"].settings
    assert settings == {"metrics": {"enabled": True}, "controller": {"polling_mode": True}}


def test_old_flags_name_nodes_and_an_external_master(tmp_path):
    (tmp_path / "tq.yaml").write_text(OLD_CONFIG % "false")
    old = OldFlags(tmp_path / "tq.yaml", "192.0.2.1", "192.0.2.2", "gpu", None, None, ["small", "medium"])
    suite = load_suite(*old.translate(None, []))
    assert (suite.warmup, suite.iterations, suite.scales) == (1, 3, ["small", "medium"])
    assert (suite.writer_nodes, suite.reader_nodes, old.ray_address(None)) == (["192.0.2.1"], ["192.0.2.2"], "auto")
    (variant,) = suite.variants.values()
    assert (variant.backend, variant.device, variant.config["gdr_staging_buffer_mb"]) == ("MooncakeStore", "gpu", 512)
    assert variant.settings == {"metrics": {"enabled": True}}  # the defaults would start a new series
    assert old.warnings == ["TransferQueue has no setting 'notes', so it is left out."]
    assert variant.config["metadata_server"] == "192.0.2.1:50050"
    assert variant.config["master_server_address"] == "192.0.2.1:50051"


@pytest.mark.system
def test_the_old_command_line_measures_every_iteration_though_prefect_persists_results(
    tmp_path, ray_address, on_prefect
):
    (tmp_path / "tq.yaml").write_text(OLD_CONFIG % "true")
    flags = ["variants.main.env.TQ_LOGGING_LEVEL=INFO"]
    flags += ["--backend_config", tmp_path / "tq.yaml", "--head_node_ip", "127.0.0.1", "--device", "cpu"]
    flags += ["--num_warmup", 1, "--num_iters", 3, "--scales", "tiny", "8x2x64", "--output_dir", tmp_path / "old"]
    done = command(
        "run", *flags, "--format", "json", RAY_ADDRESS=ray_address, PREFECT_RESULTS_PERSIST_BY_DEFAULT="true"
    )
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    assert [(item["n"], item["transport"]) for item in document["cells"]] == [(3, "tcp")] * 8
    assert len({row.started_at for row in Store().load().iterations}) == 2 * 4 * 4
    log = Store().read(document["run_id"], "run.log").decode()
    assert "ERROR" not in done.stderr and "ERROR" in log
    assert "Prometheus metrics endpoint" in log and "no setting 'notes'" in done.stderr
    names = {"breakdown_results.csv", "breakdown_raw_tqtiming.log", "breakdown_chart.png"}
    assert {file.name for file in (tmp_path / "old").iterdir()} == names
    rows = list(csv.DictReader((tmp_path / "old" / "breakdown_results.csv").read_text().splitlines()))
    assert [row["scale"] for row in rows] == ["tiny"] * 3 + ["8x2x64"] * 3


@pytest.mark.system
def test_one_flipped_byte_exits_3_and_names_the_key_and_field(tqperf, tmp_path, ray_address, on_prefect):
    scratch = Scratch(tmp_path / "fork").plant(UNITS, "_put_to_single_storage_unit", FLIP)
    scratch.plant(UNITS, "put_data", "self.calls = getattr(self, 'calls', 0) + 1")
    suite = write_suite(tmp_path, {"fork": {"backend": "SimpleStorage", "transferqueue": "fork"}})
    done = tqperf("run", suite, "--ray-address", ray_address, "--format", "json")
    assert (done.status, done.json["status"]) == (3, "partial")
    assert "key 'sample_0-0000003', field 'field_1': byte 9 differs" in done.json["errors"][0]
    assert {item["n"] for item in done.json["cells"]} == {1}
