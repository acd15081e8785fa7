"""The construction, training loss and test error of the lattice FNO, as a subject."""

import tempfile
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from ..engine.measurements import Array
from .base import to_array
from .lattice import LatticeSubject, forbid_writes
from .points import Points, Rank1


class LatticeLearningSubject(LatticeSubject):
    """`arguments` and `options` are those of `run_fno` that follow the input."""

    def compute_relative_error(
        self,
        a: Array,
        u: Array,
        points: Points | None,
        at: Points | None,
        a_at: Array | None,
        *arguments: Any,
        **options: Any,
    ) -> float:
        """Return the library's error for the inputs `a` at `points` and the targets `u` at `at`."""
        model, _ = self._build_fno(a, *arguments, **options)
        fields = {
            name: self._to_tensor(field) for name, field in {"a": a, "u": u, "a_at": a_at}.items() if field is not None
        }
        source, target = (point_set and self._build_point_set(point_set) for point_set in (points, at))
        with forbid_writes(**fields):
            return float(self.library.compute_relative_error(model, points=source, at=target, **fields))

    def run_lattice_training_step(
        self,
        a: Array,
        u: Array,
        sample_indices: Sequence[int] | None,
        directions: Mapping[str, Array],
        *arguments: Any,
        **options: Any,
    ) -> tuple[float, dict[str, float]]:
        """Return the loss of a new trainer's first step, and its derivative along the direction of each weight.

        If `sample_indices` is None, the step is an epoch of one batch.
        """
        model, weights = self._build_fno(a, *arguments, **options)
        inputs = self._to_tensor(a)
        targets = self._to_tensor(u)
        schedule = self.library.Schedule(epochs=1, batch=len(sample_indices or a), learning_rate=0.25)
        with forbid_writes(a=inputs, u=targets):
            trainer = self.library.lattice_trainer(model, inputs, targets, schedule)
            if sample_indices is None:
                loss = trainer.run_epoch()
            else:
                loss = float(trainer.step(torch.tensor(sample_indices, device=self.device))) / len(sample_indices)
        points, modes, _, activation = arguments
        _, steps = self._build_fno(a, points, modes, directions, activation, **options)
        return loss, self._contract_gradients({name: weight.grad for name, weight in weights.items()}, steps)

    def build_configured_fno(
        self, a: Array, points: Points, modes: Array, seed: int, **options: Any
    ) -> tuple[dict[str, Array], dict[str, Array], int]:
        """Build a new model from a configuration with the fields `options`.

        Returns:
            The weights, named as for `run_fno`, where further matrices and biases of P and Q are P1, Pb0 and so on; the
                outputs of the model and of its copies for `a`; and the weight count that the configuration reports.
        """
        config = self.library.LatticeConfig(
            modes=modes.tolist(),
            shape=list(points.shape),
            generating_vector=list(points.generating_vector) if isinstance(points, Rank1) else None,
            schedule=self.library.Schedule(epochs=1, batch=1, learning_rate=1, seed=seed),
            **options | {"units": self.library.Units(*options["units"])},
        )
        random_state = torch.get_rng_state()
        with forbid_writes(random_state=random_state):
            model = self._move_module(config.build_model())
            restored = self._move_module(config.model_copy(update={"units": self.library.Units()}).build_model())
            random_state.copy_(torch.get_rng_state())
        weights: dict[str, Any] = {}
        for name, network in (("P", model.lifting), ("Q", model.projection)):
            weights |= {f"{name}{index or ''}": matrix for index, matrix in enumerate(network.matrices)}
            weights |= {f"{name}b{index}": bias for index, bias in enumerate(network.biases)}
        for index, layer in enumerate(model.layers, 1):
            weights |= {f"W{index}": layer.local, f"K{index}": layer.kernel.get_matrices(), f"b{index}": layer.bias}
        for parameter in restored.parameters():
            parameter.detach().fill_(1)
        restored.load_state_dict(model.state_dict())
        field = self._to_tensor(a)
        outputs = {"model": model(field), "deepcopy": deepcopy(model)(field), "state_dict": restored(field)}
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "checkpoint.safetensors")
            state = model.state_dict(prefix="model.")
            path.write_bytes(self.library.training.checkpoint.serialize_checkpoint(config, state))
            outputs["checkpoint"] = self.library.load_lattice(path, self.device)(field)
        return (
            {name: to_array(weight) for name, weight in weights.items()},
            {name: to_array(output) for name, output in outputs.items()},
            config.min_weight_count,
        )
