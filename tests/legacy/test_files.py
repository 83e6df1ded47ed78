import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tqperf.errors import InputError
from tqperf.legacy.files import read_old_file
from tqperf.legacy.flags import OldFlags
from tqperf.legacy.logs import gather_calls
from tqperf.suites.load import load_suite

DATA = Path(__file__).parent / "data"
LOG, CSV = (DATA / "gdr.log").read_text(), (DATA / "baseline.csv").read_text()


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "old.txt").write_text(text)
        return read_old_file(tmp_path / "old.txt")

    return from_text


def milliseconds(cell):
    return {stage: round(seconds * 1000, 6) for stage, seconds in cell.stages_s.items()}


def test_a_log_gives_stages_that_add_up_to_the_total(read):
    put, get = read(LOG).cells
    assert (put.variant, put.scale, put.bytes, put.gdr, put.batches, put.transport) == (
        "gdr",
        "tiny",
        2**20,
        True,
        1,
        None,
    )
    outer = {"retrieve_meta": 1, "key_gen": 0.4, "meta_processing": 0.2, "notify": 0.9, "set_custom_meta": 0.7}
    assert milliseconds(put) == outer | {
        "classify": 0.5,
        "d2d": 2,
        "transfer": 3,
        "loop_overhead": 1,
        "unattributed": 0.3,
    }
    assert milliseconds(get) == {
        "retrieve_meta": 1.4,
        "classify": 0.6,
        "d2d": 4,
        "transfer": 5,
        "loop_overhead": 2,
        "merge": 6,
        "unattributed": 1,
    }


def test_rays_own_log_reads_like_the_raw_one(read):
    lines = [
        f"\x1b[36m(Actor pid=7)\x1b[0m {line}\x1b[0m\nother output\n" for line in LOG.splitlines() if "TQ-" in line
    ]
    run = read("".join(lines * 2))
    assert [(cell.scale, cell.n, cell.stages_s) for cell in run.cells] == [
        ("tiny", 2, c.stages_s) for c in read(LOG).cells
    ]
    assert "warm-up" in run.outcome.warnings[0]


def test_a_call_that_was_cut_short_is_left_out_with_a_warning(read):
    run = read(LOG + LOG.replace("iter=1", "iter=2")[:-4])
    assert [(cell.n, cell.total_s) for cell in run.cells] == [(2, 0.01), (1, 0.02)]
    assert "lack their last lines" in run.outcome.warnings[1]


def test_a_log_without_the_outer_lines_says_that_its_totals_are_partial(read):
    run = read("".join(line for line in LOG.splitlines(True) if "mooncake::" in line or "===" in line))
    assert [cell.total_s for cell in run.cells] == [0.0065, 0.0116]
    assert "only the inner part" in run.outcome.warnings[0]


def test_without_a_total_column_the_wall_time_is_the_total(read):
    put = read(CSV).cells[0]
    assert (put.variant, put.total_s, put.bytes, put.length, put.gdr) == ("baseline", 0.5, 288 * 2**20, 8192, False)
    assert milliseconds(put) == {"classify": 187.5, "transfer": 250, "unattributed": 62.5}


def test_a_csv_saved_again_by_a_spreadsheet_gives_the_same_cells(read):
    header, *rows = CSV.replace("0.28125", "0.28").replace("small", "Small", 1).replace(",", ";").splitlines()
    resaved = "\r\n".join(["\ufeffRun of March;;", header.upper(), ";;;", *(row.replace(".", ",") for row in rows)])
    assert read(resaved).cells == read(CSV).cells


def test_perftests_first_row_is_a_warm_up(read):
    header = "backend,device,use_gdr,total_data_size_gb,put_time,get_time\n"
    run = read(header + "MooncakeStore,gpu,TRUE,7.5,90,90\nmooncakestore,gpu,True,7.5,1,2\nMooncakeStore,GPU,1,7.5,3,6")
    assert [(c.variant, c.scale, c.n, c.total_s, c.gdr, c.stages_s) for c in run.cells] == [
        ("MooncakeStore-gpu-gdr", "medium", 2, total, None, {}) for total in (2, 4)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV.replace("0.52", "0"), "line 3.*put_wall_s"),
        (CSV.replace("0.52", "-1"), "line 3.*put_wall_s"),
        (CSV.replace("0.28125,19,0.52", "2,19,0.52"), "line 3.*another size"),
        (CSV.replace("_wall_s", "_x"), "put_wall_s"),
        ("backend,total_data_size_gb,put_time,get_time\nA,1,1,1\n", "warm-up"),
        ("=== scale=small iter=1 ===\n--- PUT captured stdout ---\n", "Released versions"),
        ("[TQ-TIMING] kv_batch_put n=7: total=1s\n", "size of this call is unknown"),
        ("a,b\n1,2\n", "data_gb"),
        ("", "empty"),
    ],
)
def test_a_file_without_true_timings_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@given(st.integers(0, len(LOG)))
def test_a_log_cut_anywhere_never_gives_a_wrong_number(cut):
    whole = {call.op: call.columns for call in gather_calls(LOG.splitlines())[0]}
    for call in gather_calls(LOG[:cut].splitlines())[0]:
        assert all(value in (0, whole[call.op][name]) for name, value in call.columns.items())


@pytest.mark.parametrize("ending", ["csv", "log"])
@pytest.mark.parametrize("side", ["baseline", "gdr"])
def test_the_samples_give_the_old_scripts_means(samples, side, ending):
    means = json.loads((samples / "legacy" / "CONSTRUCTED_means_ms.json").read_text())[side]
    run = read_old_file(samples / "legacy" / f"CONSTRUCTED_{side}.{ending}")
    assert ([cell.n for cell in run.cells], run.variants, run.outcome.warnings) == ([3] * 4, [side], [])
    for cell in run.cells:
        ours = milliseconds(cell) | {"total": cell.total_s * 1000}
        names = {"total": "total", "transfer": "rdma", "d2d": "d2d", "loop_overhead": "pyoh", "unattributed": "gap"}
        for stage, old in names.items():
            assert ours.get(stage, 0) == pytest.approx(means[cell.scale][f"{cell.op}.{old}"], abs=0.006)


def test_the_forks_log_and_csv_agree_and_the_stock_csv_has_wall_times_only(samples):
    log, table, stock = (
        read_old_file(samples / "legacy" / name)
        for name in ("fork_tcp_raw.log", "fork_tcp_results.csv", "stock_no_timings_results.csv")
    )
    for from_log, from_table in zip(log.cells, table.cells, strict=True):
        assert (from_log.bytes, from_log.batches) == (from_table.bytes, 19)
        assert from_log.stages_s["transfer"] == pytest.approx(from_table.stages_s["transfer"])
    rows = csv.DictReader((samples / "legacy" / "stock_no_timings_results.csv").read_text().splitlines())
    assert stock.cells[0].totals_s == [[float(row["put_wall_s"]) for row in rows]]
    assert (stock.cells[0].stages_s, stock.cells[0].batches) == ({}, None)


def test_a_backend_is_named_as_in_suites_however_the_first_row_spells_it(read):
    run = read("backend,total_data_size_gb,put_time,get_time\nMOONCAKESTORE,7.5,9,9\nMooncakeStore,7.5,1,2\n")
    assert run.variants == ["MooncakeStore"]


@pytest.mark.parametrize(
    ("chosen", "section"), [("simplestorage", "SimpleStorage"), ("SimpleStorage", "simplestorage")]
)
def test_a_backend_config_keeps_its_section_in_any_case(tmp_path, chosen, section):
    path = tmp_path / "tq.yaml"
    path.write_text(f"backend:\n  storage_backend: {chosen}\n  {section}:\n    num_data_storage_units: 7\n")
    (variant,) = load_suite(*OldFlags(path, *[None] * 6).translate(None, [])).variants.values()
    assert (variant.backend, variant.config) == ("SimpleStorage", {"num_data_storage_units": 7})
