"""A user's training step in torch: eager, or captured as one CUDA graph."""

import torch
from torch import Tensor, nn

LEARNING_RATE = 1e-5
"""Small enough that the weights keep their scale during a benchmark."""

WARM_UP_STEP_COUNT = 3


def compute_loss(model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    return view_as_real(model(inputs) - targets).square().mean()


def view_as_real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


class EagerStep:
    """A call is one step of fused Adam. Fused Adam rejects complex weights, so it gets their real views."""

    def __init__(self, model: nn.Module, inputs: Tensor, targets: Tensor, capturable: bool = False) -> None:
        self.model = model
        self.inputs = inputs
        self.targets = targets
        self.real_weights = {weight: view_as_real(weight.detach()) for weight in model.parameters()}
        self.optimizer = torch.optim.Adam(self.real_weights.values(), LEARNING_RATE, fused=True, capturable=capturable)

    def __call__(self) -> None:
        self.model.zero_grad()
        self.optimizer.zero_grad()
        compute_loss(self.model, self.inputs, self.targets).backward()
        for weight, real_weight in self.real_weights.items():
            real_weight.grad = None if weight.grad is None else view_as_real(weight.grad)
        self.optimizer.step()


class GraphedStep:
    """Forward pass, backward pass and Adam as one CUDA graph, which the first call captures after a warm-up."""

    def __init__(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> None:
        self.eager_step = EagerStep(model, inputs, targets, capturable=True)
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self.graph is None:
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_STEP_COUNT):
                    self.eager_step()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=stream):
                self.eager_step()
        self.graph.replay()


def create_step(model: nn.Module, inputs: Tensor, targets: Tensor) -> EagerStep | GraphedStep:
    return (GraphedStep if inputs.is_cuda else EagerStep)(model, inputs, targets)
