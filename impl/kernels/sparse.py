"""The product of a constant sparse matrix with a dense one."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .modes import is_eager_mode
from .tables import convert_table


class SparseMatrix:
    """A real matrix of this `shape`, with the entries `values` at (`rows`, `columns`). Duplicate entries add.

    It has the dtype and device of `like`. torch's sparse tensors support neither `torch.func` nor `torch.export`.
    """

    def __init__(
        self,
        rows: NDArray[np.intp],
        columns: NDArray[np.intp],
        values: NDArray[np.float64],
        shape: tuple[int, int],
        like: Tensor,
    ) -> None:
        self.row_count, self.column_count = shape
        order = rows.argsort(kind="stable")
        sorted_rows = rows[order]
        self.row_offsets = convert_table(sorted_rows.searchsorted(np.arange(self.row_count + 1)), like)
        self.rows = convert_table(sorted_rows, like)
        self.columns = convert_table(columns[order], like)
        self.values = convert_table(values[order], like)

    def multiply(self, dense: Tensor) -> Tensor:
        """Return the product with `dense`, (columns, n), as a contiguous tensor."""
        if is_eager_mode() and not (torch.is_grad_enabled() and dense.requires_grad):
            # This operator makes one pass over memory, but has no higher derivatives.
            # The checks of `torch.nn.functional.embedding_bag` take as long as a small product.
            return torch.embedding_bag(
                dense.contiguous(), self.columns, self.row_offsets, False, 0, False, self.values, True
            )[0]
        terms = dense.index_select(0, self.columns) * self.values[:, None]
        zeros = terms.new_zeros(self.row_count, dense.shape[1])
        return zeros.scatter_add(0, self.rows[:, None].expand_as(terms), terms)
