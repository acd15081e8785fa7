"""The terminal output of `fnocheck train lattice`."""

from fnocheck import impl
from fnocheck.certificates.lattice import describe_certificate
from fnocheck.reports.console import print_line

from .results import LatticeResult


def show_results(result: LatticeResult, config: impl.LatticeConfig) -> None:
    """Print the sizes, the errors and the certificate of a trained model."""
    shape = " x ".join(map(str, config.shape))
    print_line(f"\nThe model maps {config.channels_in} -> {config.channels_out} channels on {shape} points.")
    if result.padding and any(result.padding):
        fractions = ", ".join(f"{fraction:.3g}" for fraction in result.padding)
        print_line(f"The data are treated as not periodic, with padding by these fractions of the axes: {fractions}.")
    elif result.padding:
        print_line("The data are treated as periodic.")
    if result.symmetries:
        print_line(f"Symmetries that the validation pairs confirmed: {'; '.join(result.symmetries)}.")
    print_line(
        f"{result.parameters} parameters, {result.modes} modes, {result.points} points; trained in "
        f"{result.seconds:.0f} s."
    )
    print_line(
        f"Relative error: {result.validation_error:.3g} in validation, and {result.test_error:.3g} on "
        f"{result.test_samples} test samples at {result.test_points} points."
    )
    if result.mean_test_error is not None:
        print_line(f"Mean relative error of a test sample: {result.mean_test_error:.3g}.")
    if result.certificate:
        print_line(describe_certificate(result.certificate))
    if result.held_out_risk:
        print_line(str(result.held_out_risk))
