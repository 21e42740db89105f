"""A RankNet that is exported, traced or compiled still reads its input, at any batch size."""

import os

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import training
from tests.training.positions import observed, random_positions

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before its import: tests make no outbound connection

pytestmark = pytest.mark.filterwarnings(
    "error::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"
)

ANY_BATCH = ({0: torch.export.Dim.DYNAMIC},)


@pytest.fixture(scope="module")
def module():
    return training.load_agent("pretrained").module


@pytest.fixture(scope="module")
def rows():
    return torch.from_numpy(observed(random_positions())[0]).float()


def assert_same_outputs(run, module, rows, sizes=(1, 7, 56)):
    """On other rows than the first four, which were exported."""
    for size in sizes:
        batch = rows[4 : 4 + size]
        torch.testing.assert_close(tuple(run(batch)), module(batch), rtol=1e-4, atol=1e-4)


def onnx_runner(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (only_input,) = session.get_inputs()
    return lambda batch: map(torch.from_numpy, session.run(None, {only_input.name: batch.numpy()}))


@pytest.mark.slow
def test_torch_export_and_onnx(module, rows, tmp_path):
    program = torch.export.export(module, (rows[:4],), dynamic_shapes=ANY_BATCH)
    assert_same_outputs(program.module(), module, rows)
    torch.onnx.export(program, f=tmp_path / "model.onnx", verbose=False)
    assert_same_outputs(onnx_runner(tmp_path / "model.onnx"), module, rows)


def test_the_torchscript_onnx_exporter(module, rows, tmp_path):
    path = str(tmp_path / "model.onnx")
    torch.onnx.export(module, rows[:4], path, dynamo=False)
    assert_same_outputs(onnx_runner(path), module, rows, sizes=[4])
    axes = {"input_names": ["rows"], "dynamic_axes": {"rows": {0: "batch"}}}
    torch.onnx.export(module, rows[:4], path, dynamo=False, **axes)
    assert_same_outputs(onnx_runner(path), module, rows)


def test_tracers(module, rows):
    assert_same_outputs(torch.jit.trace(module, rows[:4]), module, rows)
    assert_same_outputs(make_fx(module)(rows[:4]), module, rows, sizes=[4])


def test_it_compiles_as_one_graph(module, rows):
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="eager")
    assert_same_outputs(compiled, module, rows, sizes=[7, 56])


def test_it_runs_on_another_device(rows):
    logits, value = training.RankNet().to("meta")(rows.to("meta"))
    assert (logits.is_meta, logits.shape, value.shape) == (True, (60, 52), (60,))


def test_eager_use_on_a_cpu_takes_the_compiled_encoder(module, rows, monkeypatch):
    monkeypatch.delattr("training.networks.encoder.encode")
    for batch in (rows, rows.short(), rows.bfloat16(), rows.clone().requires_grad_(), rows.numpy()):
        assert module(batch)[0].shape == (60, 52)
