import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import NonTensorStack, TensorDict

from tqperf.bench.payloads.batch import Batch, VerificationError
from tqperf.bench.payloads.content import BLOCK_BYTES, Content
from tqperf.bench.payloads.layout import layout, payload_bytes
from tqperf.suites.schema import ITEM_BYTES, PAYLOAD_KINDS
from tqperf.suites.workload import Workload

PAYLOADS = [*PAYLOAD_KINDS, *(f"{kind}-{dtype}" for kind in ("dense", "jagged") for dtype in ITEM_BYTES)]


def batch(payload="dense", identity="one", size=(6, 5, 40)):
    return Batch(layout(Workload("s", *size, payload), 0), "partition", identity)


def samples_of(column):
    return list(column.unbind()) if isinstance(column, torch.Tensor) else column.tolist()


def with_column(data, name, column):
    return TensorDict(dict(data.items()) | {name: column}, batch_size=data.batch_size)


@pytest.mark.parametrize("payload", PAYLOADS)
def test_a_payload_has_its_stated_bytes_and_passes_its_own_check_alone(payload):
    data = batch(payload).build()
    values = [value for column in data.values() for value in samples_of(column)]
    values = [part for value in values for part in (value.values() if isinstance(value, dict) else [value])]
    real = sum(len(value.encode()) if isinstance(value, str) else value.nbytes for value in values)
    assert real == payload_bytes(Workload("s", 6, 5, 40, payload), 0)
    batch(payload).verify(data)
    with pytest.raises(VerificationError, match="differs"):
        batch(payload, identity="the next iteration").verify(data)


@given(st.sampled_from(PAYLOADS), st.data())
def test_any_flipped_bit_is_traced_to_its_key_and_field(payload, draw):
    sent = batch(payload)
    buffers = sent.allocate()
    data = sent.build(buffers)
    index = draw.draw(st.integers(0, len(sent.fields) - 1))
    field = sent.fields[index]
    sample = draw.draw(st.integers(0, 5))
    byte = draw.draw(st.integers(0, int(field.lengths[sample]) * field.item_bytes - 1))
    if field.form == "text":
        texts = samples_of(data.get(field.name))
        texts[sample] = texts[sample][:byte] + "é" + texts[sample][byte + 1 :]
        data = with_column(data, field.name, NonTensorStack(*texts))
    elif field.form == "dicts":
        parts = [part.view(torch.uint8).numpy() for part in samples_of(data.get(field.name))[sample].values()]
        part, place = [(part, place) for part in parts for place in range(len(part))][byte]
        part[place] ^= 1 << draw.draw(st.integers(0, 7))
    else:
        buffers[index][field.offsets[sample] * field.item_bytes + byte] ^= 1 << draw.draw(st.integers(0, 7))
    with pytest.raises(VerificationError, match=f"key 'sample_{sample}', field '{field.name}': byte {byte} "):
        sent.verify(data)


@given(st.integers(0, 3 * BLOCK_BYTES), st.integers(1, 2 * BLOCK_BYTES))
def test_any_window_of_a_long_field_matches_only_in_its_place(start, count):
    content = Content(layout(Workload("s", 1, 1, 1, "dense"), 0)[0], "one")
    data = np.empty(5 * BLOCK_BYTES + 11, np.uint8)
    content.fill(data)
    assert content.first_difference(data[start : start + count], start) is None
    assert content.first_difference(data[start : start + count + 8], start + BLOCK_BYTES) is not None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: torch.stack([rows[1], rows[0], *rows[2:]]), "sample_0.*differs"),
        (lambda rows: torch.stack(rows).view(torch.int32), "expected dtype float32, got int32"),
        (lambda rows: torch.stack(rows).view(6, 2, 20), r"expected shape \(40,\), got \(2, 20\)"),
        (lambda rows: torch.nested.as_nested_tensor([*rows[:5], rows[5][:39]], layout=torch.jagged), "sample_5.*shape"),
        (lambda rows: NonTensorStack(*rows[:3], None, *rows[4:]), "sample_3.*got NoneType"),
    ],
)
def test_misplaced_or_misshapen_values_fail(change, message):
    data = batch().build()
    with pytest.raises(VerificationError, match=message):
        batch().verify(with_column(data, "field_2", change(samples_of(data["field_2"]))))


def test_swapped_missing_and_extra_fields_fail():
    data = batch().build()
    with pytest.raises(VerificationError, match="field 'field_0'"):
        batch().verify(with_column(data, "field_0", data["field_1"]))
    with pytest.raises(VerificationError, match="lacks the field 'field_1'"):
        batch().verify(data.exclude("field_1"))
    with pytest.raises(VerificationError, match="has the field 'other'"):
        batch().verify(with_column(data, "other", data["field_1"]))
    with pytest.raises(VerificationError, match="lacks the key 'sample_5'"):
        batch().verify_keys(batch().keys[:5])


def test_a_rollout_looks_like_one():
    data = batch("rollout", size=(2000, 4, 4096)).build()
    lengths = data["input_ids"].offsets().diff().float()
    assert lengths.max() == 4096 and lengths.mean() > 1.3 * lengths.median()
    assert 0 <= data["input_ids"].values().min() < data["input_ids"].values().max() < 2**17
    assert data["attention_mask"].values().unique().tolist() == [0, 1]
    assert data["log_probs"].values().max() < 0
    assert data["rewards"].shape == (2000,)


def test_the_mixed_payload_is_a_third_of_each_form():
    fields = batch("mixed", size=(10, 9, 50)).fields
    assert sorted(field.form for field in fields) == ["dense"] * 3 + ["jagged"] * 3 + ["text"] * 3
    assert (fields[1].lengths.min(), fields[1].lengths.max()) == (1, 50)
