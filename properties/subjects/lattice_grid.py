"""The FNO for data on a grid that need not be periodic, as a subject."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..engine.measurements import Array
from .base import to_array
from .lattice import LatticeSubject, forbid_writes
from .points import Points


class GridModelSubject(LatticeSubject):
    def run_grid_fno(
        self,
        a: Array,
        flags: Sequence[Sequence[bool]],
        domain_fields: Mapping[str, Any],
        points: Points,
        modes: Array,
        weights: Mapping[str, Array],
    ) -> dict[str, Array]:
        """Return the outputs for `a` of a tanh `GridFNO` on `points` whose network has `weights`.

        `domain_fields` are those of a `GridDomain`, with each symmetry as (axes, sign). The output "augmented" applies
        one row of `flags` to each sample. The output "at" is that at the points of `a`, if those are `points`.
        """
        library = self.library
        network_input = np.zeros((1, weights["P"].shape[1]))
        network, _ = self._build_fno(network_input, points, modes, weights, "tanh")
        symmetries = tuple(library.Symmetry(*symmetry) for symmetry in domain_fields["symmetries"])
        domain = library.GridDomain(**{**domain_fields, "symmetries": symmetries})
        widths = [len(weights["P"]), *(len(layer.bias) for layer in network.layers)]
        grid = self._build_point_set(points)
        model: Any = self._move_module(
            library.GridFNO(modes, grid, domain, widths=widths, activation="tanh", method=self.method)
        )
        model.load_state_dict(model.state_dict() | network.state_dict())
        field = self._to_tensor(a)
        with forbid_writes(a=field):
            outputs = {"forward": model(field)}
            if a.shape[2:] == points.shape:
                outputs |= {"augmented": model.predict_augmented(field, flags), "at": model(field, at=grid, a_at=field)}
        return {name: to_array(output) for name, output in outputs.items()}
