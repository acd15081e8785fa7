"""The part of `impl` whose results the claims are meant to check."""

from fnocheck.properties.mutants.impl_copies import IMPL_DIRECTORY

EXCLUDED_PATHS = (
    # These read and write files, which no claim does. Unit tests cover them.
    "data/",
    "training/checkpoint.py",
    # This runs only on CUDA.
    "kernels/cuda_graphs.py",
    # These run as machine code, which coverage.py cannot trace, and every copy of `impl` shares them.
    "kernels/compiled/",
)


def list_source_files() -> list[str]:
    """Return the measured files, relative to impl/."""
    files = (path.relative_to(IMPL_DIRECTORY).as_posix() for path in sorted(IMPL_DIRECTORY.rglob("*.py")))
    return [file for file in files if not file.startswith(EXCLUDED_PATHS) and not file.endswith("__init__.py")]
