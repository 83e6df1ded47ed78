import os
from pathlib import Path

from tqperf.results.store import Store

DATA = Path(__file__).parents[1] / "legacy" / "data"


def test_the_same_results_are_stored_once_under_any_name_or_spelling(tqperf, tmp_path):
    (tmp_path / "copy.csv").write_text((DATA / "baseline.csv").read_text().replace(",", ";"))
    files = DATA / "baseline.csv", DATA / "gdr.log", tmp_path / "copy.csv", DATA / "gdr.log"
    imports = tqperf("import", *files, "--format", "json").json["imports"]
    assert [entry["new"] for entry in imports] == [True, True, False, False]
    assert Store().run_ids() == [entry["run_id"] for entry in imports[2:]]
    assert [cell.total_s for cell in Store().load().cells] == [0.01, 0.02]


def test_a_refused_file_does_not_stop_the_others(tqperf):
    done = tqperf(
        "import", "missing.csv", DATA / "baseline.csv", "--date", "2025-03-01", "--variant", "rack", "--format", "json"
    )
    assert (done.status, done.json["status"], "missing.csv" in done.json["errors"][0]) == (2, "partial", True)
    run = Store().load()
    assert (run.variants, f"{run.manifest.started_at:%F}") == (["rack"], "2025-03-01")


def test_an_import_that_was_killed_is_done_again(tqperf):
    tqperf("import", DATA / "gdr.log")
    store = Store()
    store.location.delete(f"runs/{store.resolve()}/status.json")
    assert tqperf("import", DATA / "gdr.log", "--format", "json").json["imports"][0]["new"]


def test_imports_form_a_history_in_the_order_of_their_files_dates(tqperf, tmp_path):
    for night in range(10):
        file = tmp_path / f"{9 - night}.csv"
        file.write_text(f"scale,data_gb,put_wall_s,get_wall_s\nsmall,0.28125,{1 + night / 999},{1 + (night >= 6)}\n")
        os.utime(file, (86400 * night, 86400 * night))
    tqperf("import", *sorted(tmp_path.glob("*.csv")))
    [change] = tqperf("check", "--format", "json").json["changes"]
    assert (change["series"], change["index"], change["state"]) == ("imported/baseline/small/dense/get", 6, "confirmed")


def test_every_sample_is_imported_or_refused_with_its_cause(tqperf, samples):
    files = sorted((samples / "legacy").iterdir())
    document = tqperf("import", *files, "--format", "json").json
    readable = [str(file) for file in files if file.suffix in (".csv", ".log")]
    assert [entry["file"] for entry in document["imports"] if entry["new"]] == readable
    assert all("not UTF-8 text" in error or "has no header" in error for error in document["errors"])
