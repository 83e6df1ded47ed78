import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.made_runs import iterations

from tqperf.results.rows import ITERATIONS
from tqperf.results.schema import parquet_bytes, read_parquet

TABLE = ITERATIONS.to_arrow(iterations(noise=0.1))


def test_no_flipped_bit_changes_a_table_unnoticed():
    data, noticed = parquet_bytes(TABLE), 0
    for bit in random.Random(0).sample(range(8 * len(data)), 3000):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        try:
            assert read_parquet(bytes(flipped)).equals(TABLE)
        except ValueError:
            noticed += 1
    assert noticed > 2950


def test_other_readers_can_verify_the_pages():
    data = bytearray(parquet_bytes(TABLE))
    assert pq.read_table(pa.BufferReader(data), page_checksum_verification=True).equals(TABLE)
    first = pq.read_metadata(pa.BufferReader(data)).row_group(0).column(0)
    data[first.data_page_offset - 1] ^= 1
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(pa.BufferReader(data), page_checksum_verification=True)


def test_a_file_that_another_tool_rewrote_without_checksums_opens():
    buffer = pa.BufferOutputStream()
    pq.write_table(pq.read_table(pa.BufferReader(parquet_bytes(TABLE))).slice(1), buffer)
    assert read_parquet(buffer.getvalue().to_pybytes()).equals(TABLE.slice(1))
