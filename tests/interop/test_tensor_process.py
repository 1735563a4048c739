"""The package within its process: bad calls, Ctrl-C, threads, forks, PyTorch, and its stubs."""

import ast
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lockstep
from lockstep import _core

HERE = Path(__file__).parent


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=600, check=False
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-300:]
    return done.stdout


def run_code(code):
    return run("-c", textwrap.dedent(code))


def test_no_call_crashes_the_interpreter():
    succeeded = int(run(HERE / "wild_calls.py", "0", "60").split()[-1])
    assert succeeded > 3000


def test_long_chains_are_walked_and_freed_without_recursion():
    run_code("""
        import threading, lockstep

        def chains():
            x = lockstep.ones(1, requires_grad=True)
            y, view, written = x, lockstep.ones(1), x * 1
            holder = link = lockstep.ones(1)
            for _ in range(30_000):
                y, view = -y, view[:]
                written += x
                link.grad = x
                link = link.grad
            view += y + written
            view.backward()
            assert x.grad.item() == 30_002

        threading.stack_size(256 << 10)
        threading.Thread(target=chains).start()
    """)


def test_sizes_past_any_memory_are_errors():
    with pytest.raises(MemoryError):
        lockstep.zeros(2**47, dtype=lockstep.float64)
    for make in (
        lambda: lockstep.ones(-1),
        lambda: lockstep.ones(1).expand(2**40, 2**40),
        lambda: lockstep.rand([1] * 33),
    ):
        with pytest.raises(lockstep.Error):
            make()


def test_ctrl_c_ends_a_long_backward_pass():
    # The Function is the pass's first step. Minutes of sums follow, and no Python code.
    code = """
        import lockstep

        class Announce(lockstep.Function):
            forward = staticmethod(lambda ctx, x: x)
            backward = staticmethod(lambda ctx, gradient: print("walking", flush=True) or gradient)

        x = lockstep.ones(1, requires_grad=True)
        y = x
        for _ in range(20_000):
            y = y + x.expand(2**24)[:1]
        try:
            Announce.apply(y).backward()
        except KeyboardInterrupt:
            print((x * 2).requires_grad)
    """
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "walking\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "True\n"
        finally:
            child.kill()


def test_another_thread_runs_during_an_op():
    x = lockstep.ones(300, 300)
    x @ x
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that only an op can let go of the GIL.
    try:
        other.start()
        go.set()
        assert any((x @ x, ran)[1] for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("size", [4, 200])
def test_threads_add_to_one_gradient(size):
    weight = lockstep.ones(size, size, requires_grad=True)

    def work(number):
        with lockstep.no_grad() if number == 0 else lockstep.enable_grad():
            for _ in range(50):
                y = (lockstep.full((size, size), float(number)) @ weight).sum()
                assert y.requires_grad == (number > 0)
                if number > 0:
                    y.backward()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    np.testing.assert_array_equal(weight.grad, 50 * size * (1 + 2 + 3))


def test_a_forked_child_and_an_unfinished_thread_are_no_trouble():
    run_code("""
        import os, threading, warnings, lockstep

        def work():
            while True:
                x @ x

        x = lockstep.ones(400, 400)
        x @ x
        threading.Thread(target=work, daemon=True).start()
        warnings.simplefilter("ignore")
        if os.fork() == 0:
            os._exit((x @ x + x).max().item() != 401)
        assert os.wait()[1] == 0
    """)


@pytest.mark.parametrize("order", ["lockstep, torch", "torch, lockstep"])
def test_it_shares_a_process_with_pytorch_and_keeps_denormals(order):
    printed = run_code(f"""
        import {order}
        for library in ({order}):
            x = library.ones(8, 16, 32, 32)
            assert (x @ x).sum().item() == x.numel() * 32
        ones = torch.ones(8, 16, 32, 32)
        assert torch.conv2d(ones, ones[:, :, :3, :3]).max() == 144
        assert float("1e-308") / 4 > 0
        print(lockstep.rand(2).tolist())
    """)
    lockstep.manual_seed(0)
    assert printed == f"{lockstep.rand(2).tolist()}\n"


def declared(body):
    """The names that a stub's module or class defines."""
    names = set()
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.AnnAssign):
            names.add(node.target.id)
        elif isinstance(node, ast.Assign):
            names.add(node.targets[0].id)
    return names


def test_the_stubs_describe_the_module():
    package = Path(lockstep.__file__).parent
    assert (package / "py.typed").exists()
    stub = ast.parse((package / "_core.pyi").read_text())
    tensor = next(node for node in stub.body if getattr(node, "name", "") == "Tensor")
    assert declared(stub.body) == {name for name in vars(_core) if not name.startswith("__")}
    of_any_class = {"__doc__", "__module__", "__new__", "__weakref__"}
    assert declared(tensor.body) - {"__hash__"} == vars(lockstep.Tensor).keys() - of_any_class
    for owner, body in [(_core, stub.body), (lockstep.Tensor, tensor.body)]:
        for node in body:
            if isinstance(node, ast.Assign):
                module = sys.modules[f"lockstep.{node.value.value.id}"]
                assert getattr(owner, node.targets[0].id) is getattr(module, node.value.attr)
            elif isinstance(node, ast.FunctionDef) and (
                signatures := getattr(getattr(owner, node.name), "__nb_signature__", None)
            ):
                real = ast.parse(signatures[0][0].replace("\\", "") + ": ...").body[0].args
                assert len(real.posonlyargs + real.args) == len(
                    node.args.posonlyargs + node.args.args
                ), node.name
                assert {a.arg for a in node.args.args} - {"self"} <= {a.arg for a in real.args}, (
                    node.name
                )


def test_the_guides_code_runs_and_its_names_exist():
    guide = (HERE.parents[1] / "docs/python-tensors.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert len(blocks) == 4
    exec("\n".join(blocks), {})
    table = guide[guide.index("| Kind |") : guide.index("Where NumPy and PyTorch")]
    names = set(re.findall(r"`([a-zA-Z]\w*)`", table)) - {"None"}
    assert not names - {*lockstep.__all__, *vars(lockstep.Tensor)}


@pytest.mark.skipif("LOCKSTEP_EMULATOR" not in os.environ, reason="this build has no CUDA")
def test_a_tape_passes_to_an_emulated_gpu_and_back(tmp_path, monkeypatch):
    (tmp_path / "lockstep").symlink_to(HERE.parents[1])
    for name in ("TEST_TMPDIR", "TEST_SRCDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("LOCKSTEP_PLUGINS", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, os.environ["LOCKSTEP_EMULATOR"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    run_code("""
        import lockstep

        x = lockstep.rand(2, 2, requires_grad=True)
        results = []
        for device in ("cpu", "cuda:1"):
            moved = x.to(device)
            y = moved @ moved.T
            y[0] *= moved[1]
            assert y.device == device
            results.append(lockstep.cat([y.cpu(), *lockstep.grad(y.sum(), x)]))
        assert results[0].allclose(results[1])
    """)


@pytest.mark.skipif("LOCKSTEP_MPS_EMULATOR" not in os.environ, reason="this build has no emulator")
def test_tensors_on_an_emulated_apple_gpu_need_no_float64(tmp_path, monkeypatch):
    (tmp_path / "lockstep").symlink_to(HERE.parents[1])
    for name in ("TEST_TMPDIR", "TEST_SRCDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("LOCKSTEP_PLUGINS", os.environ["LOCKSTEP_MPS_EMULATOR"])
    run_code("""
        import lockstep, pytest

        x = lockstep.rand(2, 2, requires_grad=True)
        moved = x.to("mps")
        assert "device='mps:0'" in repr(moved) and moved.__dlpack_device__() == (8, 0)
        (gradient,) = lockstep.grad((moved @ moved.T).sum(), x)
        assert gradient.allclose(lockstep.grad((x @ x.T).sum(), x)[0])
        assert moved.to("cpu", lockstep.float64).tolist() == x.tolist()
        assert lockstep.linspace(0, 1, 3, device="mps").tolist() == [0, 0.5, 1]
        assert lockstep.arange(0, 1, 0.5, device="mps").device == "mps:0"
        assert lockstep.tensor([0.0, 1.0], device="mps").multinomial(1).item() == 1
        with pytest.raises(lockstep.Error, match="mps has no float64"):
            x.double().to("mps")
        with pytest.raises(lockstep.Error, match="f64"):
            moved.double()
    """)
