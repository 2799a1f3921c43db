"""Runs a compiled graph's launches from C, as CUDA graphs do on a GPU.

The second call with the same sizes is watched. If it only allocates, takes views and launches
kernels, later calls patch the addresses into that list of launches, and run it in one go.
"""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from qmill._device import Device
from qmill._launch_list import Launch, LaunchList, Pointer
from qmill.torch._count import computes
from qmill.triton.arrays import memory_of
from qmill.triton.launcher import Kernel, Watcher, running_on

_MOST_SIZES = 32  # for which a graph remembers its calls
_OPS_OF_KERNELS = {"qmill::matmul", "qmill::attention"}


@dataclasses.dataclass(eq=False)
class _Storage:
    """It is known by a weak reference, so that watching a call keeps no memory alive."""

    size: int
    first_launch: int
    last_launch: int = 0
    is_written: bool = False
    memory: int = 0  # its number among the launch list's memories
    start: int = 0  # the offset at which that memory starts


class _Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.can_replay = True
        self.launches: list[tuple[Launch, dict[int, tuple[_Storage, int]]]] = []
        self.storages: dict[StorageWeakRef, _Storage] = {}

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        library, _, name = op._schema.name.partition("::")
        is_bookkeeping = library == "aten" and not computes(name) and not name.endswith("_")
        self.can_replay &= is_bookkeeping or op._schema.name in _OPS_OF_KERNELS
        return op(*args, **(kwargs or {}))

    def see_launch(self, kernel: Kernel, launch: Launch, arrays: dict[int, Any]) -> None:
        if kernel.prints or kernel.profiled or not all(map(torch.is_tensor, arrays.values())):
            self.can_replay = False
            return
        pointers = {}
        for parameter, tensor in arrays.items():
            new = _Storage(tensor.untyped_storage().nbytes(), len(self.launches))
            storage = self.storages.setdefault(_reference(tensor), new)
            storage.last_launch = len(self.launches)
            storage.is_written |= launch.function.writes(parameter)
            pointers[parameter] = storage, _offset(tensor)
        self.launches.append((launch, pointers))


def _reference(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _offset(tensor: Tensor) -> int:
    return int(tensor.storage_offset() * tensor.itemsize)


def _span(tensor: Tensor) -> int:
    _, size, _ = memory_of(tensor, exact=True)
    return size


def _share_memory(temporaries: list[_Storage], first_memory: int) -> list[int]:
    """Storages of one size take turns in a memory. Returns the sizes of the memories."""
    tenants: list[_Storage] = []
    for storage in temporaries:
        vacant = (
            number
            for number, tenant in enumerate(tenants)
            if tenant.size == storage.size and tenant.last_launch < storage.first_launch
        )
        number = next(vacant, len(tenants))
        tenants[number : number + 1] = [storage]
        storage.memory = first_memory + number
    return [tenant.size for tenant in tenants]


class _Replay:
    """The list's memories are the inputs, the constants, the results and the temporaries."""

    def __init__(self, seen: _Recording, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        storages = dict(seen.storages)
        self.read = [i for i, x in enumerate(inputs) if _is_among(x, storages)]
        given = [storages.pop(_reference(inputs[i])) for i in self.read]
        self.written = [
            i for i, storage in zip(self.read, given, strict=True) if storage.is_written
        ]
        for index, storage in zip(self.read, given, strict=True):
            storage.start, storage.size = _offset(inputs[index]), _span(inputs[index])

        tensors = list(filter(torch.is_tensor, results))
        returned = [storages.pop(key) for key in dict.fromkeys(map(_reference, tensors))]
        kept = [key for key in storages if not storages[key].is_written]
        self.constants = [torch.UntypedStorage._new_with_weak_ptr(key.cdata) for key in kept]
        own = [*given, *map(storages.pop, kept), *returned]
        for number, storage in enumerate(own):
            storage.memory = number
        shared = _share_memory(list(storages.values()), len(own))
        self.allocations = [storage.size for storage in returned] + shared

        def describe(x: Tensor) -> tuple[Any, ...]:
            allocation = returned.index(seen.storages[_reference(x)])
            return x.dtype, allocation, x.storage_offset(), x.shape, x.stride()

        self.results = [None if torch.is_tensor(x) else x for x in results]
        self.views = {i: describe(x) for i, x in enumerate(results) if torch.is_tensor(x)}
        pointers = [
            Pointer(number, parameter, storage.memory, offset - storage.start)
            for number, (_, arguments) in enumerate(seen.launches)
            for parameter, (storage, offset) in arguments.items()
        ]
        sizes = [storage.size for storage in own] + shared
        self.list = LaunchList([launch for launch, _ in seen.launches], pointers, sizes)

    def suits(self, inputs: Sequence[Any]) -> bool:
        """The kernels may take it that writing to one input changes no other."""
        return not self.written or _are_apart(inputs)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        made = [torch.UntypedStorage(size) for size in self.allocations]
        addresses = [inputs[index].data_ptr() for index in self.read]
        addresses += [storage.data_ptr() for storage in (*self.constants, *made)]
        for index in self.written:
            torch.autograd.graph.increment_version(inputs[index])
        self.list.run(addresses)
        results = self.results.copy()
        for index, (dtype, allocation, *layout) in self.views.items():
            results[index] = torch.empty(0, dtype=dtype, device="cpu").set_(
                made[allocation], *layout
            )
        return results


def _is_among(value: Any, storages: dict[StorageWeakRef, _Storage]) -> bool:
    return torch.is_tensor(value) and _reference(value) in storages


def _are_apart(values: Sequence[Any]) -> bool:
    tensors = list(filter(torch.is_tensor, values))
    return len(set(map(_reference, tensors))) == len(tensors)


def _is_simple(value: Any) -> bool:
    is_plain = type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided
    return is_plain or value is None or isinstance(value, int)


def _can_replay(seen: _Recording, inputs: Sequence[Any], results: Sequence[Any]) -> bool:
    """Each pointer must lead into just one input, or none, and each result must be new. Any other
    storage must be a temporary, which is written and freed, or a constant, which is neither."""
    if not (seen.can_replay and seen.launches and all(map(_is_simple, results))):
        return False
    given = {_reference(x): x for x in inputs if torch.is_tensor(x)}
    bounds = {
        seen.storages[key]: range(_offset(x), _offset(x) + _span(x) + 1)
        for key, x in given.items()
        if key in seen.storages
    }
    pointers = (pointer for _, arguments in seen.launches for pointer in arguments.values())
    written = {key: storage for key, storage in seen.storages.items() if storage.is_written}
    made = list(filter(torch.is_tensor, results))
    others = seen.storages.keys() - given.keys() - set(map(_reference, made))
    return (
        _are_apart(inputs)
        and all(key.expired() == (key in written) for key in others)
        and all(offset in bounds[storage] for storage, offset in pointers if storage in bounds)
        and all(_is_among(x, written) and _reference(x) not in given for x in made)
        and not any(x.requires_grad or x.is_conj() or x.is_neg() for x in made)
    )


def _holds_tensors(graph: torch.fx.GraphModule) -> bool:
    """Dynamo makes a tensor of a static address, such as an optimizer's, an attribute of the graph.
    A replay would not see it change."""
    return bool([*graph.parameters(), *graph.buffers()])


class Replayer:
    """Dynamo's guards fix all about the inputs but their addresses and the integers among them."""

    def __init__(
        self, graph: torch.fx.GraphModule, examples: Sequence[Any], compiled: Callable[..., Any]
    ) -> None:
        self._compiled = compiled
        self._holds_tensors = _holds_tensors(graph)
        self._integers = [i for i, example in enumerate(examples) if not torch.is_tensor(example)]
        self._seen_once: set[Hashable] = set()
        self._replays: dict[Hashable, _Replay | None] = {}

    def _run(self, device: Device, inputs: Sequence[Any], watch: Watcher | None = None) -> Any:
        with running_on(device, watch):
            return self._compiled(*inputs)

    def _record(self, device: Device, inputs: Sequence[Any]) -> tuple[Any, _Replay | None]:
        if self._holds_tensors or not device.uses_host_memory or not all(map(_is_simple, inputs)):
            return self._run(device, inputs), None
        had_gradients = torch.is_grad_enabled()
        with _Recording() as seen:
            results = self._run(device, inputs, seen.see_launch)
        is_whole = torch.is_grad_enabled() == had_gradients and _can_replay(seen, inputs, results)
        return results, _Replay(seen, inputs, results) if is_whole else None

    def __call__(self, device: Device, inputs: Sequence[Any]) -> Any:
        key = (device, *(inputs[index] for index in self._integers))
        replay = self._replays.get(key)
        if replay and replay.suits(inputs):
            return replay(inputs)
        if key in self._seen_once and key not in self._replays:
            results, self._replays[key] = self._record(device, inputs)
            return results
        if len(self._seen_once) > _MOST_SIZES:
            self._seen_once.clear()
            self._replays.clear()
        self._seen_once.add(key)
        return self._run(device, inputs)
