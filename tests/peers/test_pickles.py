"""Pickled weights against what torch.save and NumPy write, and torch.load reads."""

import argparse
import io
import os
import pickle
import struct
import subprocess
import sys
import tarfile
import types
import zipfile
from collections import OrderedDict
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

PROBE = Path(os.environ.get("LOCKSTEP_BUILD", "build")) / "tests" / "weights_probe"
FORMS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])
torch.set_num_threads(1)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "größe 1.pth"


def probe(file):
    command = [PROBE, file, file.with_suffix(".h5")]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_reads(file, expected):
    result = probe(file)
    assert result.returncode == 0, result.stderr
    with h5py.File(file.with_suffix(".h5")) as found:
        assert sorted(found["names"].asstr()) == sorted(expected)
        for name, value in expected.items():
            array = value.detach().double().numpy() if torch.is_tensor(value) else value
            assert found["model"][name].shape == array.shape, name
            np.testing.assert_array_equal(found["model"][name][()], array, name)


def network():
    torch.manual_seed(0)
    net = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3, bias=False),
        torch.nn.Sequential(torch.nn.BatchNorm2d(4), torch.nn.ReLU()),
    )
    net.register_buffer("transient", torch.ones(1), persistent=False)
    net(torch.rand(2, 3, 5, 5)).square().sum().backward()
    return net


@FORMS
@pytest.mark.parametrize("protocol", [2, 4])
def test_types_and_views(file, zipped, protocol):
    torch.manual_seed(0)
    floats = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
    integers = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
    tensors = {str(dtype): (torch.randn(3, 1, 5) * 40).to(dtype) for dtype in floats + integers}
    whole = torch.randn(4, 6, 5, 3)
    annotated = torch.ones(2)
    annotated.note = "kept beside the data"
    tensors |= {
        "slice": whole[1:3, ::2, 2],
        "permuted": whole.permute(2, 0, 3, 1),
        "channels_last": whole.contiguous(memory_format=torch.channels_last),
        "expanded": whole[2, 1, :, :1].expand(2, 5, 4),
        "scalar": whole[3, 2, 1, 0],
        "empty": torch.zeros(2, 0),
        "parameter": torch.nn.Parameter(whole[0]),
        "annotated": annotated,
    }
    torch.save(tensors, file, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_reads(file, tensors)


@FORMS
@pytest.mark.parametrize("key", ["model", "state_dict", "generator"])
def test_the_model_is_found_in_a_checkpoint(file, zipped, key):
    net = network()
    optimizer = torch.optim.Adam(net.parameters())
    optimizer.step()
    checkpoint = {
        "optimizer": optimizer.state_dict(),
        key: torch.nn.DataParallel(net).state_dict(),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3]),
        "metric": np.float64(0.5),
        "arguments": argparse.Namespace(out=Path("logs"), huge=2**80, tags={"a"}, raw=b"\xff"),
        "spectra": [torch.ones(2, dtype=torch.complex64)],
    }
    torch.save(checkpoint, file, _use_new_zipfile_serialization=zipped)
    assert_reads(file, net.state_dict())


@FORMS
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_whole_module(file, zipped, protocol):
    net = network()
    saved = {"best": np.ones(1), "model": torch.nn.DataParallel(net)}
    torch.save(saved, file, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_reads(file, net.state_dict())


def test_an_archive_that_was_zipped_again(file, monkeypatch):
    state = network().state_dict()
    saved = io.BytesIO()
    torch.save(state, saved)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        new.comment = b"a comment"
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert_reads(file, state)


def test_the_tar_form(file):
    class Stored:
        pass

    class Parameter:
        def __reduce__(self):
            return torch.nn.Parameter, (), (Stored(), None, OrderedDict(), True, False)

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj):
            return "7" if isinstance(obj, Stored) else None

    def dumps(*objects):
        return b"".join(pickle.dumps(one, 2) for one in objects)

    saved = io.BytesIO()
    Pickler(saved, 2).dump(OrderedDict(weight=Parameter(), mean=Stored()))
    members = {
        "storages": dumps(1, (2**40, "cpu", torch.FloatStorage))
        + struct.pack("<q9f", 9, *range(9))
        + dumps([(5, 2**40, 2, 7)]),
        "tensors": dumps(1, (7, 5, None)) + struct.pack("<6q", 2, 3, 2, 1, 3, 1),
        "pickle": saved.getvalue(),
    }
    with tarfile.open(file, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    assert_reads(file, torch.load(file, weights_only=False))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_numpy_arrays_as_paddle_saves_them(file, protocol):
    whole = np.random.default_rng(0).normal(size=(3, 4, 5)) * 40
    types = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "?", ">f4"]
    arrays = {name: whole.astype("i4" if name == "u1" else name).astype(name) for name in types}
    arrays |= {
        "column_major": np.asfortranarray(whole),
        "permuted": whole.transpose(1, 0, 2),
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3)),
    }
    extras = {"pair": ("conv2d_0.w_0", whole), "StructuredToParameterName@@": {"f4": "conv2d_0"}}
    file.write_bytes(pickle.dumps(arrays | extras, protocol))
    assert_reads(file, arrays | {"pair": whole})


@pytest.mark.parametrize(
    ("save", "remedy"),
    [
        (lambda file: torch.jit.script(torch.nn.Linear(2, 2)).save(file), "TorchScript"),
        (lambda file: torch.save({"w": torch.eye(2).to_sparse()}, file), "dense"),
        (lambda file: torch.save({"w": torch.ones(2, dtype=torch.complex64)}, file), "float32"),
        (lambda file: torch.save([torch.ones(2)], file), "state_dict()"),
        (lambda file: file.write_bytes(pickle.dumps({"w": torch.ones(2)})), "torch.save"),
    ],
)
def test_what_cannot_be_read_has_a_remedy(file, save, remedy):
    save(file)
    result = probe(file)
    assert result.returncode == 1
    assert remedy in result.stderr


def test_a_model_of_ultralytics_is_named(file, monkeypatch):
    package = types.ModuleType("ultralytics")
    package.tasks = types.ModuleType("ultralytics.tasks")
    package.tasks.Model = type("Model", (torch.nn.Linear,), {"__module__": "ultralytics.tasks"})
    for module in package, package.tasks:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    torch.save({"epoch": -1, "model": package.tasks.Model(2, 2), "ema": None}, file)
    assert "a model of Ultralytics" in probe(file).stderr
