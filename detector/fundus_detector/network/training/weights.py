"""Moving a network's weights between PyTorch and ONNX, the form in which they ship."""

from itertools import pairwise
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn


def export(network: nn.Module, shape: tuple[int, int], path: Path) -> None:
    """Write a network that takes pictures of `shape` as ONNX."""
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


def restore(network: nn.Module, path: Path, pictures: Tensor) -> None:
    """Give a network the weights that `export` wrote, so that it can be trained further.

    The export folds each batch normalisation into the convolution before it. Here it is unfolded
    again, with the statistics of `pictures`, in a way that leaves every answer as it was.
    """
    stored = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load(path).graph.initializer
    }
    network.load_state_dict(stored, strict=False)
    layers = [(name, layer) for name, layer in network.named_modules() if hasattr(layer, "weight")]
    hooks = []
    for (name, convolution), (_, norm) in pairwise(layers):
        if isinstance(norm, nn.BatchNorm2d):
            # Filters of one length learn at one pace, and the normalisation takes up their gain.
            gain = convolution.weight.data.flatten(1).norm(dim=1).clamp(min=1e-12)
            convolution.weight.data /= gain[:, None, None, None]
            if convolution.bias is not None:
                convolution.bias.data.zero_()
            folded_bias = stored.get(f"{name}.weight_bias", stored.get(f"{name}.bias"))
            hooks.append(_unfold_at_next_call(norm, gain, folded_bias))
    with torch.no_grad():
        network.eval()(pictures)
    for hook in hooks:
        hook.remove()


def _unfold_at_next_call(
    norm: nn.BatchNorm2d, gain: Tensor, bias: Tensor
) -> torch.utils.hooks.RemovableHandle:
    def unfold(_: nn.Module, inputs: tuple[Tensor]) -> None:
        norm.running_var, norm.running_mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        norm.weight.data = gain * (norm.running_var + norm.eps).sqrt()
        norm.bias.data = gain * norm.running_mean + bias

    return norm.register_forward_pre_hook(unfold)
