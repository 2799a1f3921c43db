"""Linear layers with quantized weights."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

from qmill._device import Device
from qmill._tensor import Tensor, block_size, quantize
from qmill._weights import Weights
from qmill.torch._device import device_for_torch
from qmill.torch._library import define

_Model = TypeVar("_Model", bound=nn.Module)


# An op takes only tensors and numbers. So a layer names its weights by a tensor with their id,
# which keeps one compiled graph good for any layer of the same shape.
_held: weakref.WeakValueDictionary[int, Weights] = weakref.WeakValueDictionary()


def _dequantize(weights: Weights) -> torch.Tensor:
    return torch.from_numpy(Tensor(weights.read(), weights.type).decode())


def _multiply(x: torch.Tensor, key: torch.Tensor, width: int) -> torch.Tensor:
    return torch.from_numpy(x.detach().numpy() @ _held[int(key)].T)


def _multiply_back(gradient: torch.Tensor, key: torch.Tensor, width: int) -> torch.Tensor:
    return gradient @ _dequantize(_held[int(key)])


def _empty_product(x: torch.Tensor, key: torch.Tensor, width: int) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], width))


_SCHEMA = "(Tensor x, Tensor key, int width) -> Tensor"
_linear = define(f"quantized_linear{_SCHEMA}", _multiply, _empty_product)
_linear_backward = define(f"quantized_linear_backward{_SCHEMA}", _multiply_back, _empty_product)


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.width = inputs[0].shape[-1]


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
    """Lets gradients pass through to the layers before, as for training adapters."""
    return _linear_backward(gradient, *ctx.saved_tensors, ctx.width), None, None


torch.library.register_autograd(_linear, _backward, setup_context=_keep_for_backward)


class QuantizedLinear(nn.Module):
    """nn.Linear over frozen, quantized weights, which it holds once, packed for the device."""

    def __init__(
        self, weights: Tensor, bias: nn.Parameter | None = None, device: Device | str = "cpu"
    ) -> None:
        super().__init__()
        self.weights = weights.to(device_for_torch(device))
        self.out_features, self.in_features = weights.shape
        self.register_parameter("bias", bias)

    @property
    def weights(self) -> Weights:
        return self._weights

    @weights.setter
    def weights(self, weights: Weights) -> None:
        self._weights = _held[id(weights)] = weights
        self._key = torch.tensor(id(weights), device="cpu")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.is_cpu or not x.is_floating_point():
            raise ValueError(
                f"a quantized layer takes floats on the CPU, not {x.dtype} on {x.device}"
            )
        out: torch.Tensor = _linear(x.float(), self._key, self.out_features)
        return (out if self.bias is None else out + self.bias).to(x.dtype)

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
        state = {k: v for k, v in super().__getstate__().items() if k not in ("_weights", "_key")}
        return {**state, "weights": (tensor, self.weights.device.name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        tensor, device = state["weights"]
        super().__setstate__({name: state[name] for name in state if name != "weights"})
        self.weights = tensor.to(device_for_torch(device))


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
