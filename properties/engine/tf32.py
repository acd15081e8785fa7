"""Disables TF32 while a subject runs on CUDA.

From Ampere on, cuDNN rounds the operands of float32 convolutions to 11 bits by default, and cuBLAS does so after
`torch.set_float32_matmul_precision("high")`. Both are settings of the process, not faults of the subject.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def disable_tf32(device: str) -> Iterator[None]:
    """Disable TF32 within the context, if torch is imported and `device` is a CUDA device or CUDA is initialised."""
    torch = sys.modules.get("torch")
    if torch is None or not (device.startswith("cuda") or torch.cuda.is_initialized()):
        yield
        return
    backends = torch.backends
    operations = (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul)
    precisions = [operation.fp32_precision for operation in operations]
    conv_precision, _, cuda_precision, cpu_precision = precisions
    # torch raises an error where its legacy flags disagree with `fp32_precision`, so both are set and restored.
    backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")
    for operation in operations:
        operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        backends.cudnn.allow_tf32 = conv_precision == "tf32"
        if cuda_precision == "tf32":
            torch.set_float32_matmul_precision("medium" if cpu_precision == "bf16" else "high")
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision
