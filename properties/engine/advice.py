"""Observations about a model that do not affect the verdict. report.json stores them, so field names are a format."""

from pydantic import BaseModel, FiniteFloat


class GainMap(BaseModel):
    """The gain of one spectral operator on a line or a plane of modes, which reports plot.

    Attributes:
        axis_names: one or two labels, such as `("k_0", "k_1")`. For two, the first labels the rows of `gains`.
        modes: the ascending wavenumbers along each of these axes.
        gains: shape `(len(modes[0]), len(modes[1]))`, or `(1, len(modes[0]))` for one axis. 0 is outside the window.
        caption: the definition of the gain, and for d > 2 how the plane was obtained.
    """

    axis_names: list[str]
    modes: list[list[int]]
    gains: list[list[FiniteFloat]]
    caption: str = ""


class Advice(BaseModel):
    """One observation about a model. It never changes a status or the exit code.

    Attributes:
        topic: a lowercase identifier, such as "aliasing". The topic "operator" describes a discovered operator, and
            the topic "design" a design that disables laws; reports list these two before the other advice.
        message: one or more sentences, with the measured values.
        module: the path of the module that it concerns, "" for the root module, or None for the model as a whole.
        value: the principal measured value, for programs that read the report.
        gain_map: the window and gain of an operator.
    """

    topic: str
    message: str
    module: str | None = None
    value: FiniteFloat | None = None
    gain_map: GainMap | None = None

    def __str__(self) -> str:
        return f"{self.module}: {self.message}" if self.module and self.module not in self.message else self.message
