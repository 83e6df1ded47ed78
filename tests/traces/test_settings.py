from pathlib import Path

import pytest

from tqperf.errors import InputError
from tqperf.traces import Options
from tqperf.traces.request import Request, with_words


def test_dfanalyzers_spellings_set_the_same_options():
    words = """analyzer=dftracer analyzer/preset=dlio trace_path=a/b view_types=[time_range,'file_name'] other/trace
        logical_view_types=True analyzer.time_granularity=0.5 analyzer.time_resolution=1e9 analyzer.time_sliced=true
        analyzer.quantile_stats=true analyzer.assign_epochs=true analyzer.checkpoint=false analyzer.checkpoint_dir=c
        cluster=local output=sqlite output.run_db_path=r.db output.name=job output.view_names=[file_name]
        +analyzer.preset.additional_metrics={a:posix_time} ++additional_metrics.b=a*2 metric_boundaries={posix:5}
        analyzer.preset.unscored_metrics=[posix]""".split()  # noqa: SIM905

    assert with_words(Request(), words) == Request(
        paths=("a/b", "other/trace"),
        options=Options(
            reader="dftracer",
            preset="dlio",
            views=("time_range", "file_name"),
            logical_views=True,
            time_granularity=0.5,
            time_resolution=1e9,
            time_sliced=True,
            quantiles=True,
            epochs=True,
            additional_metrics={"a": "posix_time", "b": "a*2"},
            metric_boundaries={"posix": 5},
            unscored_metrics=("posix",),
        ),
        checkpoint=False,
        checkpoint_dir=Path("c"),
        ray_address="local",
        outputs=("sqlite",),
        sqlite_path=Path("r.db"),
        title="job",
        shown_views=("file_name",),
    )


@pytest.mark.parametrize(
    ("word", "warning"),
    [
        ("cluster=slurm", "infra/batch/tqperf.slurm"),
        ("cluster=pbs", "infra/batch/tqperf.pbs"),
        ("cluster=lsf", "infra/batch/tqperf.lsf"),
        ("cluster.n_workers=4", "--ray-address"),
        ("analyzer.time_approximate=true", "no meaning here"),
    ],
)
def test_a_key_without_meaning_warns_and_changes_nothing(word, warning):
    request = with_words(Request(), [word])
    assert warning in request.warnings[0]
    assert request.options == Options()


@pytest.mark.parametrize(
    "word",
    [
        "analyzer.time_sliced=maybe",
        "analyzer.time_granularity=0",
        "analyzer.time_granularity=1,5",
        "view_types=[fil]",
        "output=xml",
        "analyzer.time_granularty=2",
    ],
)
def test_a_bad_value_is_refused(word):
    with pytest.raises(InputError):
        with_words(Request(), [word])
