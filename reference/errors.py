"""The exceptions that the oracles raise."""


class InputError(ValueError):
    """An argument of an oracle is malformed or exceeds a documented limit.

    Examples:
        >>> from fnocheck.reference import InputError
        >>> issubclass(InputError, ValueError)
        True
    """


class AccuracyError(ArithmeticError):
    """An oracle cannot compute the requested number of digits reliably.

    Examples:
        >>> from fnocheck.reference import AccuracyError
        >>> issubclass(AccuracyError, ArithmeticError)
        True
    """
