"""Linear layers with quantized weights."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

from qmill._device import Device
from qmill._tensor import Tensor, block_size, quantize
from qmill._weights import Weights
from qmill.torch._device import device_for_torch

_Model = TypeVar("_Model", bound=nn.Module)


def _multiply(x: torch.Tensor, weights: Weights) -> torch.Tensor:
    if not x.is_cpu or not x.is_floating_point():
        raise ValueError(f"a quantized layer takes floats on the CPU, not {x.dtype} on {x.device}")
    return torch.from_numpy(x.detach().float().numpy() @ weights.T)


def _dequantize(weights: Weights) -> torch.Tensor:
    return torch.from_numpy(Tensor(weights.read(), weights.type).decode())


class _Product(torch.autograd.Function):
    """Lets gradients pass through to the layers before, as for training adapters."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, weights: Weights) -> torch.Tensor:
        context.weights = weights
        return _multiply(x, weights)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient @ _dequantize(context.weights), None


class QuantizedLinear(nn.Module):
    """nn.Linear over frozen, quantized weights, which it holds once, packed for the device."""

    def __init__(
        self, weights: Tensor, bias: nn.Parameter | None = None, device: Device | str = "cpu"
    ) -> None:
        super().__init__()
        self.weights = weights.to(device_for_torch(device))
        self.out_features, self.in_features = weights.shape
        self.register_parameter("bias", bias)

    def _forward(self, x: torch.Tensor) -> torch.Tensor:
        multiply = _Product.apply if x.requires_grad else _multiply
        out = multiply(x, self.weights)
        return (out if self.bias is None else out + self.bias).to(x.dtype)

    forward = torch.compiler.disable(_forward)

    @property
    def weight(self) -> torch.Tensor:
        """The weights, dequantized anew, for code that reads them instead of calling the layer."""
        return _dequantize(self.weights)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self.weights.type}"

    def get_extra_state(self) -> dict[str, Any]:
        return {"type": self.weights.type, "data": torch.from_numpy(self.weights.read())}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        tensor = Tensor(state["data"].numpy(), state["type"])
        if tensor.shape != self.weights.shape:
            raise ValueError(
                f"weights of {tensor.shape} do not fit a layer of {self.weights.shape}"
            )
        self.weights = tensor.to(self.weights.device)

    def __getstate__(self) -> dict[str, Any]:
        tensor = Tensor(self.weights.read(), self.weights.type)
        return {**super().__getstate__(), "weights": (tensor, self.weights.device.name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        tensor, device = state["weights"]
        super().__setstate__({**state, "weights": tensor.to(device_for_torch(device))})


def quantize_(
    model: _Model,
    type: str,
    *,
    fallback: str = "q8_0",
    filter: Callable[[str, nn.Linear], bool] | None = None,
    device: Device | str = "cpu",
) -> _Model:
    """Swaps the model's nn.Linear layers, or those that `filter` accepts, and returns the model.

    A layer whose rows are not whole blocks of `type` gets `fallback`, and stays as it is if that
    does not fit either. So does a subclass of nn.Linear, which may compute something else.
    After a failure, the model is unchanged.
    """
    if isinstance(model, nn.Linear):
        raise ValueError("a layer cannot be swapped by itself: put it in an nn.Sequential")
    blocks = {kind: block_size(kind) for kind in (type, fallback)}
    made: dict[nn.Module, QuantizedLinear] = {}
    swaps = {}
    for name, layer in model.named_modules(remove_duplicate=False):
        if layer.__class__ is not nn.Linear or (filter is not None and not filter(name, layer)):
            continue
        if fitting := [kind for kind, block in blocks.items() if layer.in_features % block == 0]:
            if layer not in made:
                values = layer.weight.detach().to("cpu", torch.float32).numpy()
                made[layer] = QuantizedLinear(quantize(values, fitting[0]), layer.bias, device)
            swaps[name] = made[layer].train(layer.training)
    for name, layer in swaps.items():
        model.set_submodule(name, layer)
    return model
