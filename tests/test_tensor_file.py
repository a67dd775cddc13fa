"""Reading `torch.save`'s format: the same data as torch reads, and a refusal of anything else."""

import io
import pickle
import random
import struct
import time
import zipfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from amp_isaac import files, tensor_file
from amp_isaac.errors import CheckpointError

PATH = Path("file.pth")
CODE = "file.pth: it holds more than tensors and plain data, and could run code"
DAMAGED = "file.pth: the file is truncated, damaged or not a checkpoint"
REBUILD = b"ctorch._utils\n_rebuild_tensor_v2\n"
FOUR_FLOATS = struct.pack("<4f", 0, 1, 2, 3)
ORDERED_DICT = b"ccollections\nOrderedDict\n"


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, torch.Tensor):
        for name in ("dtype", "shape", "device", "requires_grad"):
            assert getattr(ours, name) == getattr(theirs, name)
        assert (ours.stride(), ours.storage_offset()) == (theirs.stride(), theirs.storage_offset())
        assert torch.equal(ours, theirs)
    elif isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
        assert_same(getattr(ours, "_metadata", None), getattr(theirs, "_metadata", None))
    elif isinstance(ours, (list, tuple)):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_same(*pair)
    else:
        assert ours == theirs


def sample():
    grid, network = torch.randn(4, 6), torch.nn.Sequential(torch.nn.BatchNorm1d(6))
    optimiser = torch.optim.Adam(network.parameters())
    network(grid).sum().backward()
    optimiser.step()
    dtypes = "bool uint8 int8 int16 int32 int64 bfloat16 float16 float32 float64"
    return {
        "dtypes": [(3 * grid.abs()).to(getattr(torch, name)) for name in dtypes.split()],
        "views": (grid, grid.T, grid[1:, ::2], grid[2, 3], grid[0].expand(1000, 6), grid[4:]),
        "empty": [torch.zeros(0), torch.zeros(3, 0, 13), torch.zeros(0, dtype=torch.bool)],
        "leaf": torch.ones(2, requires_grad=True),
        "network": network.state_dict(),
        "optimiser": optimiser.state_dict(),
        "random": torch.get_rng_state(),
        "plain": [None, True, -1, 300, 2**20, 2**127, 0.1, float("inf"), "é", (), {}, {3: [[]]}],
        "shared": [[1, 2]] * 300,
        "many": [str(number) for number in range(300)] * 2,
    }


def opcodes(value):
    """The opcodes that push `value`."""
    return pickle.dumps(value, 2)[2:-1]


def tensor_opcodes(offset=0, shape=(4,), stride=(1,), key="0", kind=b"Float", device="cpu"):
    storage = b"(" + opcodes("storage") + b"ctorch\n" + kind + b"Storage\n"
    storage += opcodes(key) + opcodes(device) + opcodes(4) + b"tQ"
    rest = b"".join(map(opcodes, (offset, shape, stride, False, OrderedDict())))
    return REBUILD + b"(" + storage + rest + b"tR"


def write_archive(program, content=FOUR_FLOATS, order="little", **options):
    with zipfile.ZipFile(PATH, "w", **options) as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + program + b".")
        archive.writestr("archive/byteorder", order)
        archive.writestr("archive/data/0", content)


def refusal():
    start = time.process_time()
    with pytest.raises(CheckpointError) as caught:
        tensor_file.read(PATH)
    assert time.process_time() - start < 5
    return str(caught.value)


@pytest.mark.parametrize("name", files.bundled(files.POLICIES, ".pth"))
def test_a_shipped_policy_reads_as_torch_reads_it(name):
    path = files.POLICIES / f"{name}.pth"
    assert_same(tensor_file.read(path), torch.load(path, weights_only=True))


def test_what_is_written_is_read_back_without_torchs_loader(monkeypatch):
    monkeypatch.delattr(torch, "load")
    data = sample()
    tensor_file.write(PATH, data)
    assert_same(tensor_file.read(PATH), data)
    assert list(Path().iterdir()) == [PATH]


def test_tensors_are_writable_and_views_share_their_memory():
    tensor_file.write(PATH, sample())
    grid, transposed, *_ = tensor_file.read(PATH)["views"]
    grid.numpy()[1, 2] = 7
    assert transposed[2, 1] == 7


def test_a_tensor_saved_from_a_gpu_comes_to_the_cpu():
    write_archive(tensor_opcodes(device="cuda:3"))
    assert_same(tensor_file.read(PATH), torch.arange(4.0))


def test_a_bool_is_always_0_or_1():
    write_archive(tensor_opcodes(kind=b"Bool"), bytes([0, 1, 2, 255]))
    assert tensor_file.read(PATH).view(torch.uint8).tolist() == [0, 1, 1, 1]


NOT_PLAIN_DATA = {
    "a call": b"cos\nmkdir\n" + opcodes(("ran",)) + b"R",
    "a call by INST": b"(" + opcodes("ran") + b"ios\nmkdir\n",
    "another of torch's functions": b"ctorch\nload\n",
    "a class as a value": ORDERED_DICT,
    "attributes of a class": REBUILD + opcodes((None, {"shape": 1})) + b"b",
    "attributes of a tensor": tensor_opcodes() + opcodes({"offset": 1}) + b"b",
    "items of a tensor": tensor_opcodes() + b"K\x00K\x01s",
    "a huge bytearray": b"\x96" + struct.pack("<Q", 2**40),
    "an exponential key": b"})" + b"q\x00h\x00\x86" * 100 + b"Ns",
    "a deep key": b"}()" + b"\x85" * 200_000 + b"Nu",
}


@pytest.mark.parametrize("case", NOT_PLAIN_DATA)
def test_anything_but_plain_data_is_refused(case):
    write_archive(NOT_PLAIN_DATA[case])
    assert CODE in refusal()
    assert not Path("ran").exists()
    write_archive(tensor_opcodes())
    assert_same(tensor_file.read(PATH), torch.arange(4.0))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_and_the_format_before_zip_are_refused():
    torch.jit.save(torch.jit.script(torch.nn.Identity()), str(PATH))
    assert CODE in refusal()
    old, new = io.BytesIO(), io.BytesIO()
    torch.save({}, old, _use_new_zipfile_serialization=False)
    torch.save({}, new)
    PATH.write_bytes(old.getvalue() + new.getvalue())
    assert CODE in refusal()


IMPOSSIBLE = {
    "offset": (tensor_opcodes(offset=1), "outside its storage"),
    "shape": (tensor_opcodes(shape=(5,)), "outside its storage"),
    "stride": (tensor_opcodes(stride=(2**62,)), "outside its storage"),
    "dtype": (tensor_opcodes(kind=b"Double"), "outside its storage"),
    "scalar": (tensor_opcodes(4, (), ()), "outside its storage"),
    "negative offset": (tensor_opcodes(offset=-1), "impossible layout"),
    "negative stride": (tensor_opcodes(stride=(-1,)), "impossible layout"),
    "too few strides": (tensor_opcodes(shape=(2, 2)), "impossible layout"),
    "missing storage": (tensor_opcodes(key="1"), "no storage"),
    "two dtypes": (tensor_opcodes() + tensor_opcodes(kind=b"Int") + b"\x86", "no storage"),
    "expanded": (tensor_opcodes(shape=(2**40,), stride=(0,)), "far more memory"),
    "huge and empty": (tensor_opcodes(shape=(2**40, 0), stride=(1, 1)), "far more memory"),
    "exponential": (b")" + b"q\x00h\x00\x86" * 100, "far more memory"),
    "repeated text": (opcodes(["x" * 100_000] * 10_000), "far more memory"),
    "cycle": (b"]q\x00h\x00a", "holds itself"),
    "deep": (b")" + b"\x85" * 200_000, "recursion"),
    "arguments": (ORDERED_DICT + opcodes(([(1, 2)],)) + b"R", "argument"),
}


@pytest.mark.parametrize("case", IMPOSSIBLE)
def test_impossible_data_is_refused_quickly(case):
    program, reason = IMPOSSIBLE[case]
    write_archive(program)
    message = refusal()
    assert DAMAGED in message
    assert reason in message


def test_a_huge_memo_index_allocates_nothing():
    write_archive(b"Nr\xff\xff\xff\xff")
    assert tensor_file.read(PATH) is None


def test_an_archive_that_torch_would_not_write_here_is_refused():
    write_archive(tensor_opcodes(), bytes(2**20), compression=zipfile.ZIP_DEFLATED)
    assert "compressed" in refusal()
    write_archive(tensor_opcodes(), order="big")
    assert "little-endian" in refusal()


@pytest.mark.parametrize(("size", "reason"), [(20, "ends early"), (2**31, "larger than the file")])
def test_an_entry_that_overstates_its_size_is_refused(size, reason):
    write_archive(tensor_opcodes())
    content = bytearray(PATH.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, size)
    PATH.write_bytes(content)
    assert reason in refusal()


def test_a_damaged_file_is_refused_or_read_unchanged():
    """Some bytes of an archive, such as its padding, carry no data."""
    data, generator = sample(), random.Random(0)
    tensor_file.write(PATH, data)
    content = PATH.read_bytes()
    for length in (0, 100, len(content) - 100):
        PATH.write_bytes(content[:length])
        assert DAMAGED in refusal()
    for _ in range(300):
        damaged = bytearray(content)
        damaged[generator.randrange(len(content))] ^= 1 << generator.randrange(8)
        PATH.write_bytes(damaged)
        with suppress(CheckpointError):
            assert_same(tensor_file.read(PATH), data)
