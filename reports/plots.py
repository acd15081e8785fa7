"""The plot of the window and gain of a spectral operator, and the style of all plots that matplotlib draws."""

import io
import re

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fnocheck.properties.engine.advice import GainMap

from .colors import DATA_COLOR

_TEXT_COLOR = "#010203"
"""A placeholder that is replaced by the page's text color, so that a plot is legible in light and dark themes."""

STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], _TEXT_COLOR),
}


def plot_gains(gain_map: GainMap) -> str:
    """Return the plot of `gain_map` as an <svg> element. Modes outside the window are blank."""
    edges = [np.arange(modes[0] - 0.5, modes[-1] + 1) for modes in gain_map.modes]
    gains = np.zeros([len(axis_edges) - 1 for axis_edges in edges])
    gains[np.ix_(*(np.subtract(modes, modes[0]) for modes in gain_map.modes))] = gain_map.gains
    with style.context(["default", STYLE]):
        figure = Figure(figsize=(2.8, 2.4))
        axes = figure.add_axes((0.24, 0.18, 0.72, 0.72), xlabel=gain_map.axis_names[-1])
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if gains.ndim == 1:
            axes.stairs(gains, edges[0], fill=True, color=DATA_COLOR)
            axes.set_title("gain", loc="left", fontsize=9)
            axes.yaxis.set(major_locator=MaxNLocator(4), major_formatter="{x:.3g}")
        else:
            axes.set(position=(0.2, 0.18, 0.52, 0.72), ylabel=gain_map.axis_names[0])
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            extent = (edges[1][0], edges[1][-1], edges[0][0], edges[0][-1])
            window = np.ma.masked_less_equal(gains, 0)
            image = axes.imshow(window, origin="lower", extent=extent, aspect="auto", interpolation="none", vmin=0)
            scale_axes = figure.add_axes((0.75, 0.18, 0.035, 0.72))
            scale_axes.set_title("gain", fontsize=9)
            figure.colorbar(image, cax=scale_axes, ticks=MaxNLocator(4), format="{x:.3g}")
        return format_svg(figure)


def format_svg(figure: Figure) -> str:
    """Return `figure` as an <svg> element that can be embedded in an HTML page."""
    buffer = io.StringIO()
    empty_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", transparent=True, metadata=empty_metadata)
    document = buffer.getvalue()
    element = document[document.index("<svg") :]
    # In a page with several plots, matplotlib's group ids would repeat, and its style sheet would apply to the page.
    return re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", element).replace(_TEXT_COLOR, "currentColor")
