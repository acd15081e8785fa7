"""The validation of command-line options that both training commands share."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from fnocheck.core.validation import parse_options

FILE_OPTIONS = ("test_data", "input_key", "target_key", "padding")
"""The options that apply only to a data file."""


def parse_training_options[Options: BaseModel](
    options_class: type[Options], arguments: Mapping[str, object], generator_names: Sequence[str]
) -> Options:
    """Return `arguments` as an `options_class`.

    Raises:
        ValueError: if an option is invalid, or --data is combined with one of `generator_names`, the options that
            apply only to generated data.
    """
    for name in generator_names:
        if name in arguments and arguments.get("data"):
            raise ValueError(f"{format_flag(name)} is for generated data, and cannot be combined with --data")
    for name in FILE_OPTIONS:
        if name in arguments and not arguments.get("data"):
            raise ValueError(f"{format_flag(name)} needs --data")
    return parse_options(options_class, arguments)


def format_flag(name: str) -> str:
    """Return the command-line flag of the field `name`."""
    return "--F" if name == "nonlinearity" else f"--{name.replace('_', '-')}"
