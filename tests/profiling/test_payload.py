import numpy as np
import pytest
import torch
from tensordict import NonTensorStack, TensorDict

from tqperf.profiling.payload import describe


def put(fields, **arguments):
    return describe("put", {"fields": fields, **arguments}, result=object())


@pytest.mark.parametrize(
    ("value", "size"),
    [
        ("é€a", 6),
        (b"abc", 3),
        (memoryview(np.zeros(3, np.int16)), 6),
        (np.zeros((2, 3), np.float32), 24),
        (np.array(["ab", b"c"], object), 3),
        (torch.zeros(10, 10)[:, :2], 80),
        ([1, 2.0, True, None], 17),
        ({"a": [(torch.zeros(2), {"b": "xy"})], "c": TensorDict({"d": torch.zeros(3)})}, 22),
    ],
)
def test_values_are_sized_alone_and_inside_a_batch(value, size):
    assert put({"x": value}, key="k")["bytes"] == size
    assert put(TensorDict({"x": NonTensorStack({"in": value}, {"in": value})}, batch_size=2))["bytes"] == 2 * size


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_a_length_that_varies_is_null_in_a_shape_and_only_its_values_count():
    rows = [torch.zeros(2, 4), torch.zeros(3, 4)]
    narrowed = torch.nested.narrow(torch.zeros(2, 9, 4), 1, 0, torch.tensor([2, 3]), layout=torch.jagged)
    fields = {"jagged": torch.nested.as_nested_tensor(rows, layout=torch.jagged), "narrowed": narrowed}
    found = put(TensorDict(fields | {"strided": torch.nested.as_nested_tensor(rows)}, batch_size=2))

    expected = {"type": "torch.float32", "shape": [2, None, 4], "bytes": 80}
    assert found["fields"] == {
        "jagged": expected,
        "narrowed": expected,
        "strided": expected | {"shape": [2, None, None]},
    }
    assert (found["keys"], found["bytes"]) == (2, 240)


def test_what_cannot_be_sized_is_marked():
    endless = []
    endless.append(endless)
    fields = put({"object": [object(), "abc"], "endless": endless, "plain": "abc"})["fields"]
    found = {name: (each["bytes"], "unsized" in each) for name, each in fields.items()}
    assert found == {"object": (3, True), "endless": (0, True), "plain": (3, False)}


def test_keys_tags_and_data_stay_out():
    found = put({"x": {"secret": "secret"}}, key="secret", partition_id="secret", tag={"secret": "secret"})
    assert "secret" not in str(found)
    assert (found["keys"], found["bytes"], found["tag_bytes"]) == (1, 6, 6)
