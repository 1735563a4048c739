"""How the build finds CUDA, tried on toolkits that the tests make."""

import os
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_toolkit(home, headers=13000, nvcc="13.0", cudnn=(9, 19), nccl=(2, 28)):
    put(home / "include/cuda_runtime_api.h", f"#define CUDART_VERSION {headers}\n")
    put(home / "include/cudnn_frontend.h")
    put(home / "bin/nvcc", f"#!/bin/sh\necho 'Cuda compilation tools, release {nvcc}, V1'\n")
    (home / "bin/nvcc").chmod(0o755)
    for library in ("libcublasLt.so", "libnvrtc.so", f"libcudnn.so.{cudnn[0]}", "libnccl.so.2"):
        put(home / "lib64" / library)
    for header, name, (major, minor) in (("cudnn_version", "CUDNN", cudnn), ("nccl", "NCCL", nccl)):
        put(
            home / f"include/{header}.h",
            f"#define {name}_MAJOR {major}\n#define {name}_MINOR {minor}\n",
        )
    return {"CUDA_HOME": str(home), "CUDNN_FRONTEND_HOME": str(home)}


def discover(checkout, settings):
    """Runs the search as ./dev does, and keeps its result as ./dev does."""
    script = 'ROOT=$0; source "$1/cuda.sh"; say() { echo "$*" >&2; }; die() { say "$@"; exit 1; }\n'
    result = subprocess.run(
        ["bash", "-c", script + "cuda_options", checkout, TOOLS],
        env={"PATH": os.defpath, **settings},
        capture_output=True,
        text=True,
        check=False,
    )
    put(checkout / ".toolchain.bazelrc", result.stdout)
    return result


def test_a_whole_toolkit_is_used(tmp_path):
    result = discover(tmp_path, make_toolkit(tmp_path / "cuda"))
    assert (result.returncode, result.stderr) == (0, "")
    assert f"LOCKSTEP_NVCC={tmp_path}/cuda/bin/nvcc\n" in result.stdout
    assert "LOCKSTEP_ARCHITECTURES=80,90\n" in result.stdout


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"nvcc": "13.1"}, "nvcc is CUDA 13.1 but the headers are CUDA 13.0"),
        ({"headers": 12080, "nvcc": "12.8"}, "is CUDA 12.8, and 13.0 is the least that works"),
        ({"cudnn": (9, 2)}, "has cuDNN 9.2, and 9.12 is the least that works"),
        ({"nccl": (2, 18)}, "has NCCL 2.18, and 2.27 is the least that works"),
    ],
)
def test_a_fault_is_named_once_and_stops_only_a_build_that_asked_for_cuda(tmp_path, fault, cause):
    settings = make_toolkit(tmp_path / "cuda", **fault)
    first, second = discover(tmp_path, settings), discover(tmp_path, settings)
    assert "building for CPUs only" in first.stderr
    assert cause in first.stderr
    assert "LOCKSTEP_NVCC" not in first.stdout
    assert (first.returncode, second.returncode, second.stderr) == (0, 0, "")

    asked = discover(tmp_path, {**settings, "LOCKSTEP_CUDA": settings["CUDA_HOME"]})
    assert asked.returncode == 1
    assert cause in asked.stderr


def test_an_architecture_that_is_too_old_is_refused(tmp_path):
    settings = {**make_toolkit(tmp_path / "cuda"), "LOCKSTEP_CUDA_ARCHITECTURES": "75,90"}
    result = discover(tmp_path, settings)
    assert result.returncode == 1
    assert "from 80 up" in result.stderr


def test_every_target_can_be_analysed_without_cuda_or_mpi():
    without = ["--repo_env=LOCKSTEP_NVCC=", "--repo_env=LOCKSTEP_MPI_PREFIX="]
    command = [TOOLS.parent / "dev", "bazel", "build", "--nobuild", *without, "//..."]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
