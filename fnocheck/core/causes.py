"""The causes by which reports group failures."""

from enum import StrEnum


class Cause(StrEnum):
    """A kind of fault. Reports and known-failure files store its value, and `headline` describes it to the user."""

    headline: str

    def __new__(cls, name: str, headline: str = "") -> "Cause":
        member = str.__new__(cls, name)
        member._value_ = name
        member.headline = headline
        return member

    EXCEPTION = "exception", "The subject raises"  # Reports append the class of the exception.
    MALFORMED = "malformed", "The output has the wrong shape or type"
    NOT_FINITE = "not-finite", "The output is not finite"
    INPUT_CHANGED = "input-changed", "The subject changes its input"
    WEIGHTS_CHANGED = "weights-changed", "A call changes the weights"
    OUTPUT_CHANGED = "output-changed", "A call overwrites an earlier output"
    BATCH = "batch", "The output depends on the batch"
    HISTORY = "history", "The output depends on earlier calls"
    NONLINEAR = "nonlinear", "The layer is not linear"
    MISPLACED = "misplaced", "Modes are mapped to the wrong wavenumbers"
    WINDOW = "window", "The wrong modes pass"
    WEIGHTS = "weights", "Weights are missing or shared"
    GRID = "grid", "The operator depends on the grid"
    RESIZE = "resize", "Resizing changes the function"
    PRECISION = "precision", "The precision is lower than declared"
    CONVENTION = "convention", "A pinned convention does not hold"
    GRADIENT = "gradient", "A gradient is wrong"
    STATE = "state", "Saving and loading changes the layer"
    CAST = "cast", "A cast changes the layer"
    DEVICE = "device", "The layer differs between devices"
    COMPILED = "compiled", "The compiled layer differs"
    RANDOM = "random", "The output is random in evaluation mode"
    UNREGISTERED = "unregistered", "A parameter is not registered"
    UNUSED = "unused", "A parameter is not used"
    TRAINING = "training", "Training mode does not work"
    AUTOCAST = "autocast", "Autocast changes the result"
    MODE_COUNT = "mode-count", "Setting the mode count changes the weights of the modes"
    MISMATCH = "mismatch", "The candidate differs from the reference"
    CANDIDATE_CRASH = "candidate-crash", "The candidate raises where the reference works"
    MODEL = "model", "The model depends on position or resolution"
    POINTWISE = "pointwise", "The model has no spectral path"
    SUMS = "sums", "The convolution differs from its definition"
    COLLISIONS = "collisions", "Colliding modes are neither summed nor rejected"
    LENGTH = "length", "An input of the wrong length is accepted"
    DIFFUSION = "diffusion", "The linear part is wrong"
    TIME = "time", "The output is for the wrong time"
    REACTION = "reaction", "The reaction term F is wrong"
    FORCING = "forcing", "A forcing that depends on time is wrong"
    ALIASING = "aliasing", "A product aliases into the retained modes"
    DERIVATIVE = "derivative", "A spectral derivative is wrong"
    SPECTRUM = "spectrum", "The power spectrum is wrong"
    DEPTH = "depth", "The number of Picard steps is wrong"
    ORDER = "order", "Convergence is slower than declared"
