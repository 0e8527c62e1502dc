"""Writing a trained network as ONNX."""

from pathlib import Path

import onnx
import torch
from torch import nn


def export(network: nn.Module, shape: tuple[int, int], path: Path) -> None:
    example = torch.zeros(1, *shape, 3)
    network.eval().to(memory_format=torch.contiguous_format)
    torch.onnx.export(
        network, (example,), path, input_names=["pictures"], external_data=False, verbose=False
    )
    # The exporter notes the source file of every node, which names this machine's folders.
    model = onnx.load(path)
    graph = model.graph
    for part in (
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    onnx.save(model, path)
