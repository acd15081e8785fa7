"""The plots of a trained Picard FNO."""

import numpy as np
from matplotlib import colormaps, style
from matplotlib.figure import Figure

from ..plots import encode_png
from .results import NonlinearityCurve, PicardResult, RolloutResult


def plot_results(result: PicardResult) -> list[bytes]:
    """Return PNG images of the learned rho, the terms of Theorem 7.4 and a rollout."""
    with style.context("default"):
        figures = _plot_nonlinearity(result.nonlinearity), _plot_risk_terms(result), _plot_rollout(result.rollout)
        return [encode_png(figure) for figure in figures]


def _plot_nonlinearity(curve: NonlinearityCurve) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="u", title="The learned nonlinearity")
    u = np.array(curve.u)
    low, high = curve.visited
    margin = (high - low) / 5 + u[1] - u[0]
    is_shown = (u >= low - margin) & (u <= high + margin)
    axes.axvspan(low, high, color="0.93", label="range of the training data")
    if curve.true:
        axes.plot(u[is_shown], np.array(curve.true)[is_shown], "--", color="C1", label="true F")
    axes.plot(u[is_shown], np.array(curve.learned)[is_shown], ".-", color="C0", linewidth=1, label="learned ρ")
    axes.legend()
    return figure


def _plot_risk_terms(result: PicardResult) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="risk", title="Theorem 7.4 and the measured risks")
    terms = {"cutoff (measured)" if name == "cutoff" else name: value for name, value in result.risk_terms.items()}
    risks = {"test risk of F = 0": result.baseline_risk, "test risk": result.test_risk}
    for values, color, label in ((terms, "C1", "terms of the bound"), (risks, "C0", "measured")):
        bars = axes.barh(list(values), list(values.values()), color=color, label=label)
        axes.bar_label(bars, fmt="%.1e", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.2)
    axes.legend(loc="lower right")
    return figure


def _plot_rollout(rollout: RolloutResult) -> Figure:
    figure = Figure((10 if rollout.errors else 6, 4), layout="constrained")
    title = "Rollout, with the solution dashed" if rollout.true else "Rollout"
    if rollout.clipped:
        title += " (clipped)"
    axes = figure.add_subplot(1, 2 if rollout.errors else 1, 1, xlabel="x", ylabel="u", title=title)
    for index in np.unique(np.linspace(0, len(rollout.times) - 1, 4).round().astype(int)):
        color = colormaps["viridis"](0.3 + 0.6 * index / len(rollout.times))
        axes.plot(
            rollout.x, rollout.predicted[index], color=color, linewidth=3, label=f"t = {rollout.times[index]:.3g}"
        )
        if rollout.true:
            axes.plot(rollout.x, rollout.true[index], "k--", linewidth=1)
    axes.legend()
    if rollout.errors and rollout.baseline_errors:
        axes = figure.add_subplot(1, 2, 2, xlabel="t", yscale="log", title="Error in the sup norm")
        axes.plot(rollout.times[1:], rollout.baseline_errors[1:], ".-", color="0.5", label="F = 0")
        axes.plot(rollout.times[1:], rollout.errors[1:], ".-", label="learned ρ")
        axes.legend()
    return figure
