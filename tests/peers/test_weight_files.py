"""Weight files against safetensors, sealed files against h5py, the cache against the hub client."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch

PROBE = Path(os.environ.get("LOCKSTEP_BUILD", "build")) / "tests" / "weights_probe"
WEIGHTS = safetensors.torch.save({"weight": torch.arange(6.0)})
THEIR_DOWNLOAD = (
    "from huggingface_hub import hf_hub_download;"
    "print(hf_hub_download('org/net.v1', 'model.safetensors'), end='')"
)


def output_of(command, environment=None):
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_h5py_reads_what_safetensors_wrote(tmp_path):
    torch.manual_seed(0)
    floats = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
    integers = [torch.int32, torch.int64, torch.uint8, torch.bool]
    tensors = {str(dtype): (torch.rand(3, 1, 5) * 200).to(dtype) for dtype in floats + integers}
    tensors |= {"scalar": torch.tensor(-(2**40)), "empty": torch.zeros(0, 2), "é": torch.ones(1)}
    source = tmp_path / "größe.safetensors"
    safetensors.torch.save_file(tensors, source, metadata={"format": "pt"})

    output_of([PROBE, source, tmp_path / "out.h5"])

    with h5py.File(tmp_path / "out.h5") as file:
        for name, tensor in tensors.items():
            assert file["model"][name].shape == tensor.shape
            np.testing.assert_array_equal(file["model"][name][()], tensor.double().numpy())
        assert list(file["names"].asstr()) == sorted(tensors)
        assert dict(file.attrs) == {"name": source.name, "count": len(tensors), "exact": True}
        assert isinstance(file.attrs["exact"], np.bool_)
        assert file["model"].attrs["scale"] == 0.1


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", "c0" * 20)
        self.send_header("ETag", f'"{hashlib.sha256(WEIGHTS).hexdigest()}"')
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS)


@pytest.fixture
def hub_environment(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {name: value for name, value in os.environ.items() if "HF_" not in name} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "no_proxy": "*",
        }
        server.shutdown()


@pytest.mark.parametrize("we_download", [True, False])
def test_each_finds_offline_what_the_other_downloaded(tmp_path, hub_environment, we_download):
    ours = [PROBE, "org/net.v1", tmp_path / "out.h5"]
    theirs = [sys.executable, "-c", THEIR_DOWNLOAD]
    first, second = (ours, theirs) if we_download else (theirs, ours)

    path = output_of(first, hub_environment)

    assert output_of(second, hub_environment | {"HF_HUB_OFFLINE": "1"}) == path
    assert Path(path).read_bytes() == WEIGHTS
