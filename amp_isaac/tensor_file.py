"""Files of tensors and plain data in `torch.save`'s format, read without running any code.

Such a file is a zip archive of one pickle and the bytes of each storage. `torch.load` is not used,
because its `weights_only` mode has known holes in the torch that Python 3.8 stops at. Here the
pickle only fills in inert stand-ins, and tensors are built afterwards from checked numbers.

Plain data is None, booleans, numbers, strings, lists, tuples, and dicts or OrderedDicts whose keys
are not containers.
"""

from __future__ import annotations

import io
import math
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from amp_isaac import files
from amp_isaac.errors import CheckpointError, one_line

# With every view and shared container copied out, data may take this multiple of its file's size,
# and this many bytes more.
_MAX_GROWTH, _SPARE_BYTES = 16, 2**26
_BYTES_PER_ITEM = 64  # roughly what Python needs for one item of a container
_MAX_DIMENSIONS = 64
_CHUNK_BYTES = 2**18  # small enough to stay in the cache between its checksum and its copy
_SCALARS = (type(None), bool, int, float, str)
_DTYPES = {
    "torch.BoolStorage": torch.bool,
    "torch.ByteStorage": torch.uint8,
    "torch.CharStorage": torch.int8,
    "torch.ShortStorage": torch.int16,
    "torch.IntStorage": torch.int32,
    "torch.LongStorage": torch.int64,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.HalfStorage": torch.float16,
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
}
# The opcodes that `torch.save` writes for tensors and plain data.
_OPCODES = (
    "PROTO STOP MARK BINPUT LONG_BINPUT BINGET LONG_BINGET GLOBAL REDUCE BUILD BINPERSID "
    "NONE NEWTRUE NEWFALSE BININT BININT1 BININT2 LONG1 BINFLOAT BINUNICODE EMPTY_LIST APPEND "
    "APPENDS EMPTY_TUPLE TUPLE TUPLE1 TUPLE2 TUPLE3 EMPTY_DICT SETITEM SETITEMS"
)


def write(path: Path, data: Any) -> None:
    """Save tensors and plain data. A file at `path` is replaced only once the new one is whole."""
    content = io.BytesIO()
    torch.save(data, content)
    with files.atomic_write(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def read(path: Path) -> Any:
    """Load what `write` or `torch.save` saved, with every tensor on the CPU.

    Raises:
        CheckpointError: The file is damaged, or holds anything but tensors and plain data.
    """
    try:
        size = path.stat().st_size
        entries = _read_archive(path, size)
        if "byteorder" in entries and entries["byteorder"].numpy().tobytes() != b"little":
            raise ValueError("its numbers are not little-endian")
        stand_ins = _DataUnpickler(io.BytesIO(entries["data.pkl"].numpy().tobytes())).load()
        return _Builder(entries, _MAX_GROWTH * size + _SPARE_BYTES).build(stand_ins)
    except _NotPlainDataError as error:
        raise CheckpointError(
            f"{path}: it holds more than tensors and plain data, and could run code, "
            "so it was not loaded"
        ) from error
    except Exception as error:  # zipfile and pickle each fail in many ways on damaged input
        raise CheckpointError(
            f"{path}: the file is truncated, damaged or not a checkpoint ({one_line(error)})"
        ) from error


class _NotPlainDataError(Exception):
    """The file asks for something that `torch.save` does not write for plain data."""


def _read_archive(path: Path, size: int) -> dict[str, Tensor]:
    """Return the bytes of each entry, by its name within the archive's one folder."""
    with zipfile.ZipFile(path) as archive:
        infos, entries = archive.infolist(), {}
        if any(info.filename.endswith("/constants.pkl") for info in infos):
            raise _NotPlainDataError("it is TorchScript")
        if min(info.header_offset for info in infos) != 0:
            raise _NotPlainDataError("something precedes the archive, such as a bare pickle")
        if any(info.compress_type != zipfile.ZIP_STORED for info in infos):
            raise ValueError("it is compressed, which torch.save never does")
        if sum(info.file_size for info in infos) > size:
            raise ValueError("its entries are larger than the file")
        for info in infos:
            content = torch.empty(info.file_size, dtype=torch.uint8)
            buffer, starts = content.numpy().data, range(0, info.file_size, _CHUNK_BYTES)
            with archive.open(info) as entry:  # it verifies the CRC on reaching the end
                count = sum(entry.readinto(buffer[i : i + _CHUNK_BYTES]) for i in starts)  # type: ignore[attr-defined]
            if count != info.file_size:
                raise ValueError(f"{info.filename} ends early")
            entries[info.filename.partition("/")[2]] = content
    return entries


class _OrderedDictStandIn(dict):
    """An OrderedDict's items, and the `_metadata` that a module's state dict carries."""

    def __init__(self) -> None:
        self.metadata: Any = None

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.metadata = attributes["_metadata"]


@dataclass
class _TensorStandIn:
    """The unchecked arguments of `torch._utils._rebuild_tensor_v2`."""

    storage: Any  # ("storage", its type's name, its key in the archive, its device, its length)
    offset: Any
    shape: Any
    stride: Any
    requires_grad: Any
    hooks: Any


class _Opcodes(dict):
    """The unpickler's table of handlers, which refuses any opcode that it lacks."""

    def __missing__(self, opcode: int) -> None:
        raise _NotPlainDataError(f"pickle opcode {opcode}")


class _DataUnpickler(pickle._Unpickler):
    """Unpickles plain data, with stand-ins for OrderedDicts, tensors and storage types.

    It extends pickle's Python implementation, because the C one cannot check single opcodes, and
    allocates as much memory as a file asks for.
    """

    stack: list[Any]

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        codes = (getattr(pickle, name)[0] for name in _OPCODES.split())
        self.dispatch = _Opcodes({code: self.dispatch[code] for code in codes})  # type: ignore[misc]
        self.dispatch[pickle.BUILD[0]] = _DataUnpickler._build
        self.dispatch[pickle.SETITEM[0]] = _DataUnpickler._set_item
        self.dispatch[pickle.SETITEMS[0]] = _DataUnpickler._set_items

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if full_name == "collections.OrderedDict":
            return _OrderedDictStandIn
        if full_name == "torch._utils._rebuild_tensor_v2":
            return _TensorStandIn
        if full_name in _DTYPES:
            return full_name
        raise _NotPlainDataError(full_name)

    def persistent_load(self, pid: Any) -> Any:
        return pid

    def _build(self) -> None:
        """Unchecked, BUILD would set attributes of anything, such as the stand-ins' classes."""
        attributes = self.stack.pop()
        if not isinstance(self.stack[-1], _OrderedDictStandIn):
            raise _NotPlainDataError("it sets attributes")
        self.stack[-1].__setstate__(attributes)

    def _set_item(self) -> None:
        value, key = self.stack.pop(), self.stack.pop()
        self._insert([key], [value])

    def _set_items(self) -> None:
        items = self.pop_mark()  # type: ignore[attr-defined]
        self._insert(items[::2], items[1::2])

    def _insert(self, keys: list[Any], values: list[Any]) -> None:
        """Keys must be scalars, as hashing nested tuples can take for ever or crash Python."""
        target = self.stack[-1]
        if not isinstance(target, dict) or not all(isinstance(key, _SCALARS) for key in keys):
            raise _NotPlainDataError("it sets items other than a dict's, by scalar keys")
        target.update(zip(keys, values))


class _Builder:
    """Turns unpickled stand-ins into real objects, within a budget of memory.

    An object that occurs several times is built once but charged each time, since whoever uses the
    data will visit or copy it each time.
    """

    def __init__(self, entries: dict[str, Tensor], budget: int) -> None:
        self._entries, self._budget, self._spent = entries, budget, 0
        self._storages: dict[tuple[str, str], torch.UntypedStorage] = {}
        self._started: set[int] = set()
        self._built: dict[int, tuple[Any, int]] = {}  # by the stand-in's id: the object, its cost

    def build(self, value: Any) -> Any:
        if isinstance(value, _SCALARS):
            self._charge(len(value) if isinstance(value, str) else 0)
            return value
        if id(value) in self._built:
            built, cost = self._built[id(value)]
            self._charge(cost)
            return built
        if id(value) in self._started:
            raise ValueError("a container holds itself")
        self._started.add(id(value))
        before = self._spent
        built = self._tensor(value) if isinstance(value, _TensorStandIn) else self._container(value)
        self._built[id(value)] = built, self._spent - before
        return built

    def _charge(self, cost: int) -> None:
        self._spent += cost
        if self._spent > self._budget:
            raise ValueError("it claims far more memory than its size")

    def _container(self, value: Any) -> Any:
        if not isinstance(value, (list, tuple, dict)):
            raise _NotPlainDataError("it holds a class")
        self._charge(_BYTES_PER_ITEM * len(value))
        if not isinstance(value, dict):
            return type(value)(map(self.build, value))
        items = {self.build(key): self.build(item) for key, item in value.items()}
        if not isinstance(value, _OrderedDictStandIn):
            return items
        ordered: Any = OrderedDict(items)
        if value.metadata is not None:
            ordered._metadata = self.build(value.metadata)
        return ordered

    def _tensor(self, spec: _TensorStandIn) -> Tensor:
        _, type_name, key, _, _ = spec.storage
        if not (isinstance(type_name, str) and isinstance(key, str)):
            raise ValueError("a tensor has no storage")
        offset, shape, stride = spec.offset, tuple(spec.shape), tuple(spec.stride)
        are_counts = all(type(n) is int and n >= 0 for n in (offset, *shape, *stride))
        if not (are_counts and len(shape) == len(stride) <= _MAX_DIMENSIONS):
            raise ValueError("a tensor has an impossible layout")
        tensor = torch.empty(0, dtype=_DTYPES[type_name])
        self._charge(tensor.element_size() * math.prod(max(n, 1) for n in shape))
        storage = self._storage(key, type_name)
        last = offset + sum((n - 1) * step for n, step in zip(shape, stride))
        if 0 not in shape and (last + 1) * tensor.element_size() > storage.nbytes():
            raise ValueError("a tensor reaches outside its storage")
        tensor.set_(storage, offset, shape, stride)
        return tensor.requires_grad_(spec.requires_grad is True)

    def _storage(self, key: str, type_name: str) -> torch.UntypedStorage:
        """Return the memory that a tensor shares with its views. An entry serves one dtype."""
        if (key, type_name) not in self._storages:
            content = self._entries.pop(f"data/{key}", None)
            if content is None:
                raise ValueError("a tensor has no storage")
            if _DTYPES[type_name] == torch.bool:
                content.clamp_(max=1)  # torch's kernels assume that a bool is 0 or 1
            self._storages[key, type_name] = content.untyped_storage()
        return self._storages[key, type_name]
