"""The encoding of plots. Import a module of plots only where it is used: matplotlib takes half a second to load."""

import io

from matplotlib.figure import Figure

from fnocheck.output import PNG_METADATA


def encode_png(figure: Figure) -> bytes:
    """Return `figure` as a PNG file, with the metadata that identifies it as fnocheck's."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, metadata=PNG_METADATA)
    return stream.getvalue()
