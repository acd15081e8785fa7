"""The texts that the claims about `heat_solver` and about `picard` share."""

HYPOTHESES = (
    "The data are resolved, and h|k|² ≤ 1 on the entire grid. The tolerance for the time step is the difference that "
    "remains between the subject's outputs at four step sizes, after extrapolation at its declared order."
)
END_TIME_HYPOTHESES = "T is so short that one step changes u by far more than the error of any consistent scheme."
TIME_ORDER_STATEMENT = (
    "On a fixed grid, the change on halving the step falls at least like h^p, with p the declared order, or is at the "
    "rounding floor."
)
TIME_ORDER_HYPOTHESES = (
    "The seven finest sizes above the floor are fitted. The slope may fall short of p by less than 1/2."
)
SPACE_ORDER_STATEMENT = (
    "As h → 0, the error falls with the grid at least at the declared space_order. For a spectral method it is at the "
    "rounding floor."
)
