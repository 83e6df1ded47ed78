"""Stands in for the absent GPU and adapter: CUDA's calls work on host memory, which is marked as being on the device.

TransferQueue's own GDR code is untouched, and Mooncake moves the staging buffer over TCP.
"""

import ctypes
import sys
from types import ModuleType, SimpleNamespace

import torch

_on_device = {}  # storage address to storage, which is kept so that the address is not used again
_allocations = []
_state = {"initialised": False}
_empty, _to, _cat = torch.empty, torch.Tensor.to, torch.cat


def _marked(tensor):
    storage = (tensor.values() if tensor.is_nested else tensor).untyped_storage()
    _on_device[storage.data_ptr()] = storage
    return tensor


def _is_cuda(tensor):
    return not tensor.is_nested and tensor.untyped_storage().data_ptr() in _on_device


def empty(*size, device=None, **options):
    return _marked(_empty(*size, **options)) if "cuda" in str(device) else _empty(*size, device=device, **options)


def to(tensor, *arguments, **options):
    return _marked(tensor.clone()) if arguments == ("cuda",) else _to(tensor, *arguments, **options)


def cat(tensors, *arguments, **options):
    result = _cat(tensors, *arguments, **options)
    return _marked(result) if _is_cuda(tensors[0]) else result


def _malloc(size):
    _allocations.append(ctypes.create_string_buffer(size))
    return 0, ctypes.addressof(_allocations[-1])


def _memcpy(target, source, size, kind, stream):
    ctypes.memmove(target, source, size)
    return (0,)


def install():
    torch.empty, torch.cat, torch.Tensor.to, torch.Tensor.is_cuda = empty, cat, to, property(_is_cuda)
    torch.Tensor.pin_memory = lambda tensor: tensor
    torch.cuda.init = lambda: _state.update(initialised=True)
    torch.cuda.is_initialized = lambda: _state["initialised"]
    torch.cuda.is_available = lambda: True
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.current_device = lambda: 0
    torch.cuda.synchronize = lambda: None
    torch.cuda.Stream = lambda: SimpleNamespace(cuda_stream=0, synchronize=lambda: None)
    bindings = sys.modules["cuda.bindings"] = ModuleType("cuda.bindings")
    sys.modules["cuda"] = ModuleType("cuda")
    bindings.runtime = SimpleNamespace(
        cudaError_t=SimpleNamespace(cudaSuccess=0),
        cudaMemcpyKind=SimpleNamespace(cudaMemcpyDeviceToDevice=3, cudaMemcpyHostToDevice=1),
        cudaGetDevice=lambda: (0, 0),
        cudaMalloc=_malloc,
        cudaFree=lambda pointer: (0,),
        cudaMemcpyAsync=_memcpy,
    )
    bindings.driver = SimpleNamespace(
        CUresult=SimpleNamespace(CUDA_SUCCESS=0),
        CUdevice_attribute=SimpleNamespace(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED=0),
        cuDeviceGetAttribute=lambda attribute, device: (0, 1),
    )


def client(setup):
    """What a Session's actors run in place of the plain client."""
    from tqperf.bench.client import Client

    install()
    return Client(setup)
