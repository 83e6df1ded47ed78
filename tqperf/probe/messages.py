"""Notes each message that an operation sends to a server or gets from one, so that the two sides can be joined."""

import functools
import importlib
import inspect
from time import perf_counter
from typing import Any

from tqperf.probe.patches import Patches
from tqperf.probe.underway import current

_FIELDS = {"request_id", "request_type"}


def message_class() -> Any:
    """The class through which every process encodes and decodes, or None if this TransferQueue has none like it."""
    try:
        found = importlib.import_module("transfer_queue.utils.zmq_utils").ZMQMessage
        is_alike = callable(found.serialize) and inspect.ismethod(found.deserialize)
    except (AttributeError, ImportError):
        return None
    return found if is_alike and inspect.signature(found).parameters.keys() >= _FIELDS else None


def note_messages(patches: Patches) -> None:
    """After the other probes, so that a message belongs to the span that waits and not to the one that encodes."""
    if not (messages := message_class()):
        return
    encode, decode = messages.serialize, messages.deserialize.__func__

    @functools.wraps(encode)
    def encoding(message: Any, *args: Any, **kwargs: Any) -> Any:
        start = perf_counter()
        frames = encode(message, *args, **kwargs)
        if span := current.get():
            span.operation.messages.append((message.request_id, span, start, perf_counter()))
        return frames

    @functools.wraps(decode)
    def decoding(cls: Any, *args: Any, **kwargs: Any) -> Any:
        start = perf_counter()
        message = decode(cls, *args, **kwargs)
        if span := current.get():
            span.operation.messages.append((message.request_id, span, start, perf_counter()))
        return message

    patches.replace(messages, "serialize", encoding)
    patches.replace(messages, "deserialize", classmethod(decoding))
