"""Which runs are history, and what each adds to it."""

from collections.abc import Callable, Iterable

from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.verdicts.cell_readings import cell_readings
from tqperf.verdicts.series import Reading
from tqperf.verdicts.serving_readings import serving_readings

Source = Callable[[Store, Manifest], Iterable[Reading]]

# By the kind of run. A source is called once for each finished run that is not excluded, perhaps from several
# threads. Other kinds, such as bisect, are not history.
SOURCES: dict[str, Source] = {
    "breakdown": cell_readings,
    "import": cell_readings,
    "serving": serving_readings,
}
