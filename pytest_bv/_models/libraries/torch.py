"""PyTorch."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..._types import Array
from .base import Library


def _get_float_tensors(value: Any) -> list[Any]:
    """Return the dense floating-point tensors of a module, or of ``[value]`` for a tensor."""
    torch = sys.modules["torch"]
    tensors = value.state_dict().values() if isinstance(value, torch.nn.Module) else [value]
    return [
        tensor
        for tensor in tensors
        if isinstance(tensor, torch.Tensor) and not torch.nn.parameter.is_lazy(tensor)
        if tensor.is_floating_point() and tensor.layout == torch.strided
    ]


class PyTorch(Library):
    has_global_state = True
    has_training_mode = True

    @contextmanager
    def seed_global_rngs(self, seed: int) -> Iterator[None]:
        generator = sys.modules["torch"].default_generator
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(state)

    @contextmanager
    def limit_threads(self, count: int) -> Iterator[None]:
        torch = sys.modules["torch"]
        previous_count = torch.get_num_threads()
        try:
            if previous_count > count:
                torch.set_num_threads(count)
            yield
        finally:
            # The fit may have changed the count itself.
            if torch.get_num_threads() != previous_count:
                torch.set_num_threads(previous_count)

    def is_network(self, value: Any) -> bool:
        return isinstance(value, sys.modules["torch"].nn.Module)

    def has_weights(self, value: Any) -> bool:
        return self.is_network(value) or isinstance(value, sys.modules["torch"].Tensor)

    def get_weights(self, value: Any) -> list[Array]:
        # NumPy lacks some of the narrow types, all of which single precision holds exactly.
        return [
            (tensor.float() if tensor.element_size() < 4 else tensor).detach().cpu().numpy()
            for tensor in _get_float_tensors(value)
        ]

    def copy_weights(self, value: Any, memo: dict[int, Any]) -> Any:
        # deepcopy refuses a tensor that is the result of an operation with gradients.
        is_result = not self.is_network(value) and not value.is_leaf
        return value.detach().clone() if is_result else super().copy_weights(value, memo)

    def fill_with_nan(self, value: Any) -> None:
        for tensor in _get_float_tensors(value):
            tensor.data.fill_(float("nan"))

    def get_training_layers(self, value: Any) -> list[Any]:
        layers = value.modules() if self.is_network(value) else ()
        return [layer for layer in layers if layer.training]
