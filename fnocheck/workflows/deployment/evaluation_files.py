"""Writes an evaluation and its plots to a directory."""

from collections.abc import Sequence
from pathlib import Path

from fnocheck.output import Output, match_json, match_png, reserve_output

from .evaluation import Evaluation, WorstSample
from .plots import plot_spectrum, plot_worst_samples

_EVALUATION = "evaluation.json"
_SPECTRUM_PLOT = "error_spectrum.png"
_SAMPLES_PLOT = "worst_samples.png"
_RECOGNIZERS = {_EVALUATION: match_json(Evaluation), _SPECTRUM_PLOT: match_png, _SAMPLES_PLOT: match_png}


def validate_evaluation_directory(directory: Path) -> None:
    """Raise ValueError if `write_evaluation` would find a file that fnocheck did not write."""
    Output(directory.resolve(), _RECOGNIZERS).validate_files()


def write_evaluation(evaluation: Evaluation, worst_samples: Sequence[WorstSample], directory: Path) -> None:
    """Write the files. The plots are rendered before the lock, so that concurrent commands can share `directory`."""
    samples_plot = plot_worst_samples(worst_samples)
    spectrum_plot = plot_spectrum(evaluation.spectrum) if evaluation.spectrum else None
    with reserve_output(directory, _RECOGNIZERS) as output:
        output.write(_SAMPLES_PLOT, samples_plot)
        if spectrum_plot:
            output.write(_SPECTRUM_PLOT, spectrum_plot)
        else:
            output.remove(_SPECTRUM_PLOT)
        output.write(_EVALUATION, evaluation.model_dump_json())
