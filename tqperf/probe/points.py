"""Where to probe TransferQueue. Supporting a new release means adding or dating rows here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tqperf.probe.stages import EVENT_LOOP, UNATTRIBUTED

SIMPLE, MOONCAKE, YUANRONG = ("SimpleStorage",), ("MooncakeStore",), ("Yuanrong",)
RAY_STORE = ("RayStore",)
KEY_VALUE = MOONCAKE + YUANRONG + RAY_STORE


@dataclass(frozen=True)
class Probe:
    target: str  # module below transfer_queue, a colon, and the attribute path
    stage: str  # of the call's own time
    under: tuple[str, ...] = ()  # the callers, whose own time would swallow this call if it went unprobed
    only_under: bool = False  # other callers use the function for something else
    backends: tuple[str, ...] = ()  # empty for all
    since: str | None = None  # the first release that has the function, if later than 0.1.8
    op: str | None = None  # the operation that a call starts when none is under way
    batch: bool = False  # one call moves or removes one batch
    failed: Callable[[Any], bool] | None = None  # reads the result, after the timer has stopped
    stage_for: Callable[[tuple[Any, ...]], str] | None = None  # where the stage depends on the arguments
    hands_over: bool = False  # a coroutine that awaits tasks or threads, so that its own time includes waiting

    @cached_property
    def name(self) -> str:
        return self.target.partition(":")[2]


def _host_copy_stage(arguments: tuple[Any, ...]) -> str:
    """For data that is on the host already, the call only builds pointer lists."""
    tensors = arguments[0] if arguments else ()
    return "d2h" if tensors and (tensors[0].is_cuda or tensors[-1].is_cuda) else "loop_overhead"


def _in(owner: str, *functions: str) -> tuple[str, ...]:
    return tuple(f"{owner.partition(':')[2]}.{function}" for function in functions)


_INTERFACE = {
    "kv_put": "put",
    "kv_batch_put": "put",
    "kv_batch_get": "get",
    "kv_batch_get_by_meta": "get",
    "kv_list": "list",
    "kv_clear": "clear",
}
_CLIENT, _BLOCKING = "client:AsyncTransferQueueClient", "client:TransferQueueClient"
# Each with its operation, and the stage of its coroutine's own time.
_METHODS = {
    "put": ("put", UNATTRIBUTED),
    "get_data": ("get", UNATTRIBUTED),
    "clear_samples": ("clear", UNATTRIBUTED),
    "clear_partition": ("clear", UNATTRIBUTED),
    "kv_list": ("list", "retrieve_meta"),
    "set_custom_meta": ("tag", "set_custom_meta"),
    **dict.fromkeys(("get_meta", "kv_retrieve_meta", "kv_retrieve_keys"), ("meta", "retrieve_meta")),
    **dict.fromkeys(("get_consumption_status", "get_production_status"), ("status", "retrieve_meta")),
    **dict.fromkeys(("check_consumption_status", "check_production_status"), ("status", UNATTRIBUTED)),
    "get_partition_list": ("status", "retrieve_meta"),
    "reset_consumption": ("status", "notify"),
}
_CHECKPOINTS = (
    *(f"{module}:{verb}_checkpoint" for module in ("", "interface") for verb in ("save", "load")),
    *(
        f"{owner}{verb}_{part}_checkpoint"
        for owner in (f"{_CLIENT}.async_", f"{_BLOCKING}.")
        for verb in ("save", "load")
        for part in ("controller", "storage")
    ),
)
_COMMON = (
    # The package re-exports the interface, so each function has two names to patch.
    *(
        Probe(f"{module}:{prefix}{function}", UNATTRIBUTED, op=op)
        for function, op in _INTERFACE.items()
        for module in ("", "interface")
        for prefix in ("", "async_")
    ),
    *(Probe(f"{_CLIENT}.async_{method}", stage, op=op) for method, (op, stage) in _METHODS.items()),
    # A blocking call does nothing but hand its coroutine to the client's event loop.
    *(Probe(f"{_BLOCKING}.{method}", EVENT_LOOP, op=op) for method, (op, _) in _METHODS.items()),
    Probe(f"{_BLOCKING}._run_coroutine", EVENT_LOOP, tuple(_INTERFACE), only_under=True, since="0.1.10"),
    *(Probe(target, UNATTRIBUTED, op="checkpoint", since="0.1.9") for target in _CHECKPOINTS),
    Probe(f"{_CLIENT}._mark_clearing_in_controller", "notify", _in(_CLIENT, "async_clear_samples"), since="0.1.10"),
    Probe(f"{_CLIENT}._clear_meta_in_controller", "notify", _in(_CLIENT, "async_clear_samples")),
    Probe(f"{_CLIENT}._get_partition_meta", "retrieve_meta", _in(_CLIENT, "async_clear_partition")),
    Probe(f"{_CLIENT}._clear_partition_in_controller", "notify", _in(_CLIENT, "async_clear_partition")),
    Probe("metadata:BatchMeta.add_fields", "meta_processing", _in(_CLIENT, "async_put"), only_under=True),
)

_UNITS = "storage.managers.simple_storage_manager:AsyncSimpleStorageManager"
_KV = "storage.managers.base:KVStorageManager"
_MANAGERS = (
    Probe(
        "storage.managers.base:StorageManager.notify_data_update",
        "notify",
        _in(_UNITS, "put_data") + _in(_KV, "put_data"),
    ),
    Probe(f"{_KV}.put_data", "meta_processing", _in(_CLIENT, "async_put"), backends=KEY_VALUE, hands_over=True),
    # Its own time goes on freeing the buffers that were merged.
    Probe(f"{_KV}.get_data", "merge", _in(_CLIENT, "async_get_data"), backends=KEY_VALUE),
    Probe(f"{_KV}.clear_data", UNATTRIBUTED, backends=KEY_VALUE),
    Probe(f"{_KV}._generate_keys", "key_gen", _in(_KV, "put_data", "get_data", "clear_data"), backends=KEY_VALUE),
    Probe(f"{_KV}._generate_values", "key_gen", _in(_KV, "put_data"), backends=KEY_VALUE),
    Probe(
        f"{_KV}._get_shape_type_custom_backend_meta_list",
        "key_gen",
        _in(_KV, "get_data", "clear_data"),
        backends=KEY_VALUE,
    ),
    Probe(f"{_KV}._merge_tensors_to_tensordict", "merge", _in(_KV, "get_data"), backends=KEY_VALUE),
)

_MESSAGE = "utils.zmq_utils:ZMQMessage"
_SIMPLE = (
    Probe(f"{_UNITS}.put_data", "meta_processing", _in(_CLIENT, "async_put"), backends=SIMPLE, hands_over=True),
    Probe(f"{_UNITS}.get_data", "merge", _in(_CLIENT, "async_get_data"), backends=SIMPLE, hands_over=True),
    Probe(f"{_UNITS}.clear_data", UNATTRIBUTED, backends=SIMPLE, hands_over=True),
    Probe(f"{_UNITS}._group_by_hash", "route", _in(_UNITS, "put_data", "get_data", "clear_data"), backends=SIMPLE),
    Probe(f"{_UNITS}._select_by_positions", "route", _in(_UNITS, "put_data"), backends=SIMPLE),
    Probe(f"{_UNITS}._put_to_single_storage_unit", "transfer", _in(_UNITS, "put_data"), backends=SIMPLE, batch=True),
    Probe(f"{_UNITS}._get_from_single_storage_unit", "transfer", _in(_UNITS, "get_data"), backends=SIMPLE, batch=True),
    Probe(f"{_UNITS}._clear_single_storage_unit", "transfer", _in(_UNITS, "clear_data"), backends=SIMPLE, batch=True),
    Probe(f"{_MESSAGE}.serialize", "serialize", _in(_UNITS, "_put_to_single_storage_unit"), True, SIMPLE),
    Probe(f"{_MESSAGE}.deserialize", "deserialize", _in(_UNITS, "_get_from_single_storage_unit"), True, SIMPLE),
)

_MODULE = "storage.clients.mooncake_client"
_STORE = f"{_MODULE}:MooncakeStoreClient"
_STAGING = "utils.mooncake_utils:GdrStaging"
_PUT_WORKERS = _in(_STORE, "_put_tensors_thread_worker", "_put_bytes_thread_worker")
_GET_WORKERS = _in(_STORE, "_get_tensors_thread_worker", "_get_bytes_thread_worker")
_PUT_GDR, _GET_GDR = _in(_STORE, "_put_tensors_gdr"), _in(_STORE, "_get_tensors_gdr")
_ENCODE = ("batch_encode_into",)
_MOONCAKE = (
    Probe(f"{_STORE}.put", "classify", _in(_KV, "put_data"), backends=MOONCAKE),
    Probe(f"{_STORE}.get", "classify", _in(_KV, "get_data"), backends=MOONCAKE),
    Probe(f"{_STORE}.clear", "loop_overhead", _in(_KV, "clear_data"), backends=MOONCAKE),
    *(Probe(f"{_MODULE}:{name}", "loop_overhead", _in(_STORE, "put"), backends=MOONCAKE) for name in _PUT_WORKERS),
    *(Probe(f"{_MODULE}:{name}", "loop_overhead", _in(_STORE, "get"), backends=MOONCAKE) for name in _GET_WORKERS),
    Probe(f"{_STORE}._put_tensors_gdr", "loop_overhead", _in(_STORE, "put"), backends=MOONCAKE, since="0.1.9"),
    Probe(f"{_STORE}._get_tensors_gdr", "loop_overhead", _in(_STORE, "get"), backends=MOONCAKE, since="0.1.9"),
    Probe(
        f"{_STORE}._preprocess_tensors_for_put", "d2h", _PUT_WORKERS[:1], backends=MOONCAKE, stage_for=_host_copy_stage
    ),
    Probe(f"{_MODULE}:allocate_empty_tensors", "alloc", _GET_WORKERS + _ENCODE, backends=MOONCAKE),
    Probe(f"{_STORE}._register_all_buffers", "register", _PUT_WORKERS + _GET_WORKERS, backends=MOONCAKE),
    Probe(f"{_STORE}._unregister_all_buffers", "register", _PUT_WORKERS + _GET_WORKERS, backends=MOONCAKE),
    Probe("utils.serial_utils:batch_encode_into", "serialize", _PUT_WORKERS[1:], True, MOONCAKE),
    Probe("utils.serial_utils:batch_decode_from", "deserialize", _GET_WORKERS[1:], True, MOONCAKE),
    Probe(f"{_STAGING}.pack", "d2d", _PUT_GDR, backends=MOONCAKE, since="0.1.9"),
    Probe(f"{_STAGING}.unpack", "d2d", _GET_GDR, backends=MOONCAKE, since="0.1.9"),
    # A tensor larger than the staging buffer bypasses pack and unpack. memcpy_d2d_async has no probe: it only queues a
    # copy, which `synchronize` waits for, and pack and unpack call it once a value.
    *(
        Probe(f"{_STAGING}.{function}", "d2d", _PUT_GDR + _GET_GDR, True, MOONCAKE, since="0.1.9")
        for function in ("memcpy_h2d_async", "synchronize")
    ),
    Probe(
        f"{_MODULE}:MooncakeDistributedStore.batch_upsert_from",
        "transfer",
        _PUT_WORKERS + _PUT_GDR,
        backends=MOONCAKE,
        batch=True,
        failed=any,
    ),
    Probe(
        f"{_MODULE}:MooncakeDistributedStore.batch_get_into",
        "transfer",
        _GET_WORKERS + _GET_GDR,
        backends=MOONCAKE,
        batch=True,
        failed=lambda sizes: any(size < 0 for size in sizes),
    ),
    Probe(
        f"{_MODULE}:MooncakeDistributedStore.batch_remove",
        "transfer",
        _in(_STORE, "clear"),
        backends=MOONCAKE,
        batch=True,
    ),
)

_ROUTER = "storage.clients.yuanrong_client:YuanrongStorageClient"
_ADAPTERS = {
    "GeneralKVClientAdapter": {"mset_zero_copy": "put", "mget_zero_copy": "get", "clear": "clear"},
    "NPUTensorKVClientAdapter": {"put": "put", "get": "get", "clear": "clear"},
}
_YUANRONG = (
    *(
        Probe(f"{_ROUTER}.{op}", "classify", _in(_KV, f"{op}_data"), backends=YUANRONG)
        for op in ("put", "get", "clear")
    ),
    *(
        Probe(
            f"storage.clients.yuanrong_client:{adapter}.{function}",
            "transfer",
            _in(_ROUTER, op),
            backends=YUANRONG,
            batch=True,
        )
        for adapter, functions in _ADAPTERS.items()
        for function, op in functions.items()
    ),
)

_RAY_CLIENT = "storage.clients.ray_storage_client:RayStorageClient"
_RAY_STORE = tuple(
    Probe(f"{_RAY_CLIENT}.{op}", "transfer", _in(_KV, f"{op}_data"), backends=RAY_STORE, batch=True)
    for op in ("put", "get", "clear")
)

POINTS = _COMMON + _MANAGERS + _SIMPLE + _MOONCAKE + _YUANRONG + _RAY_STORE
