"""Describes an exception of the user's code in one line."""

import sysconfig
import traceback
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_LIBRARY_DIRECTORIES = [
    _PACKAGE_DIRECTORY,
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib", "scripts")),
]

MAX_MESSAGE_LENGTH = 2000


def is_user_file(file_name: str) -> bool:
    """Return whether `file_name` belongs to neither fnocheck, nor the standard library, nor an installed package."""
    is_generated = file_name.startswith(("<frozen ", "<string>"))
    return not is_generated and not any(map(Path(file_name).is_relative_to, _LIBRARY_DIRECTORIES))


def format_exception(error: BaseException) -> str:
    """Return the class, message and notes of `error`, and the innermost line of the user's code in its traceback."""
    text = f"{type(error).__name__}: {error!s:.{MAX_MESSAGE_LENGTH}}".removesuffix(": ")
    text += "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    if frames := [frame for frame in traceback.extract_tb(error.__traceback__) if is_user_file(frame.filename)]:
        text += f' (File "{frames[-1].filename}", line {frames[-1].lineno} in {frames[-1].name})'
    return text.encode(errors="backslashreplace").decode()
