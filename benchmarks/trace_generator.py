"""A seeded DFTracer trace of a made-up training job, for the analysis benchmarks."""

import gzip
import random
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

RANKS = 8
DATA_FILES = 2000
STEPS_PER_EPOCH = 500
READS_PER_SAMPLE = 18
START_US = 1_700_000_000_000_000

# name, category, thread, start, duration, further args
Call = tuple[str, str, int, int, int, str]


def generate(folder: Path, events: int) -> None:
    """Write `events` events, in one gzip file a rank."""
    folder.mkdir(parents=True)
    for rank in range(RANKS):
        pid, ids = 1000 + rank, count(1)
        host = f'"hhash":"h{rank // 4:015x}"'
        names = [("HH", f"node{rank // 4}", f"h{rank // 4:015x}")]
        names += [("FH", f"/lustre/job/data/sample_{n}.npz", f"f{n:015x}") for n in range(DATA_FILES)]
        definitions = (
            f'{{"id":{next(ids)},"name":"{kind}","cat":"dftracer","pid":{pid},"tid":{pid},"ph":"M",'
            f'"args":{{{host},"name":"{text}","value":"{value}"}}}}\n'
            for kind, text, value in names
        )
        lines = (
            f'{{"id":{next(ids)},"name":"{name}","cat":"{cat}","pid":{pid},"tid":{pid + 100 * thread},'
            f'"ts":{start},"dur":{duration},"ph":"X","args":{{{host}{args}}}}}\n'
            for name, cat, thread, start, duration, args in islice(_calls(random.Random(rank)), events // RANKS)
        )
        with gzip.open(folder / f"trace-{rank}.pfw.gz", "wt", compresslevel=3) as file:
            file.write("[\n")
            file.writelines(definitions)
            file.writelines(lines)
            file.write("]\n")


def _calls(chance: random.Random) -> Iterator[Call]:
    """The main thread computes on one batch while two loader threads read the next."""
    now = START_US
    while True:
        epoch_start = now
        for _ in range(STEPS_PER_EPOCH):
            computed = now + chance.randint(20_000, 40_000)
            ready = computed
            for thread in (1, 2):
                calls = list(_sample(chance, thread, now))
                ready = max(ready, calls[-1][3] + calls[-1][4])
                yield from calls
            yield "compute", "compute", 0, now, computed - now, ""
            yield "fetch.iter", "dataloader", 0, computed, ready + 50 - computed, ""
            now = ready + 100
        yield "epoch", "pipeline", 0, epoch_start, now - epoch_start, ""


def _sample(chance: random.Random, thread: int, start: int) -> Iterator[Call]:
    file = f',"fhash":"f{chance.randrange(DATA_FILES):015x}"'
    now = start + 20
    for name in ("open", "lseek", *["read"] * READS_PER_SAMPLE, "close"):
        duration = chance.randint(100, 3000) if name == "read" else chance.randint(2, 200)
        result = chance.choice((4096, 65536, 1048576)) if name == "read" else 0
        yield name, "POSIX", thread, now, duration, f'{file},"ret":{result}'
        now += duration + chance.randint(1, 30)
    yield "NPZReader.get_sample", "reader", thread, start + 10, now - start, ""
    yield "item", "data", thread, start, now + 20 - start, ""
