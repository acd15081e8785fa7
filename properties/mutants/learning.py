"""Faults injected into the solver, the data, the sensors, the risks and the training of the Picard FNO."""

from .source_mutant import SourceMutant

_SOLVER = "picard/solver.py"
_STEPPING = "picard/stepping.py"
_SOBOLEV = "picard/sobolev.py"
_SENSORS = "picard/sensors.py"
_SAMPLES = "picard/samples.py"
_RADEMACHER = "picard/rademacher.py"
_TRAINER = "training/trainer.py"
_ADAMS = "picard/multistep.py"

_INVERSE = "torch.linalg.pinv(self._observation_matrix)"
_UNWEIGHTED = "torch.linalg.pinv(ball.basis.evaluate_functions(points).flatten(1)) * ball.weights.flatten()[:, None]"
_NORMALISATION = "len(t) * t.shape[1] ** 0.5"

_FAULTS = (
    # The solver
    (
        "solver_third_order",
        "the solver's third stage repeats its second",
        _STEPPING,
        "half_phi1 / 2 - half_phi2, half_phi2]",
        "half_phi1 / 2, 0 * half_phi2]",
    ),
    (
        "solver_stops_early",
        "the solver accepts 16 steps, regardless of the error",
        _SOLVER,
        "change <= tolerance *",
        "change <= 1 *",
    ),
    (
        "solver_stage_times",
        "the solver's stages all use the start time of the step",
        _STEPPING,
        "(self.index + step_fraction) * self.step",
        "self.index * self.step",
    ),
    (
        "solver_sign",
        "the solver integrates −F",
        "picard/spectral_operations.py",
        "result = self.analyse(",
        "result = -self.analyse(",
    ),
    ("solver_damps", "the solver's eigenvalues are doubled", _STEPPING, "[rule](step *", "[rule](2 * step *"),
    (
        "solver_mirrored",
        "on a torus the solution is evaluated at −x",
        "picard/full_basis.py",
        "-angles.sin()",
        "angles.sin()",
    ),
    (
        "adams_nodes_ahead",
        "an Adams step places its history at future times",
        _ADAMS,
        "latest, -HISTORY_LENGTH, -1",
        "-latest, HISTORY_LENGTH",
    ),
    (
        "adams_time_behind",
        "an Adams step evaluates F at its start time",
        _STEPPING,
        "(_PREDICTED)), step_fraction=1",
        "(_PREDICTED)), step_fraction=0",
    ),
    ("adams_never", "the solver for u(T) takes no Adams step", _ADAMS, "_RATIO = 1 / 8", "_RATIO = 0"),
    # The data
    ("prior_unconditioned", "draws outside the ball are accepted", _SOBOLEV, "<= ball.sobolev_radius]", ">= 0]"),
    (
        "prior_projected",
        "draws outside the ball are scaled onto it, not rejected",
        _SOBOLEV,
        "draws[draws.norm(dim=1) <= ball.sobolev_radius]",
        "draws / (draws.norm(dim=1, keepdim=True) / ball.sobolev_radius).clamp(min=1)",
    ),
    ("matern_exponent", "Matérn's exponent lacks d/2", _SOBOLEV, "(self.nu + len(ball.basis.grid) / 2)", "self.nu"),
    ("sobolev_exponent", "the ball is that of H^2s", _SOBOLEV, "** (smoothness / 2)", "** smoothness"),
    # The sensors
    (
        "sensors_shifted",
        "E assumes sensor positions that are scaled by 0.98",
        _SENSORS,
        _INVERSE,
        "torch.linalg.pinv((ball.basis.evaluate_functions(0.98 * points) * ball.semi_axes).flatten(1))",
    ),
    ("least_squares", "E minimises the L² norm, not the H^s norm", _SENSORS, _INVERSE, _UNWEIGHTED),
    ("leaves_ball", "E does not scale noisy readings into the ball", _SENSORS, "coordinates / scale", "coordinates"),
    (
        "sensors_bunched",
        "regular sensors cover half of each side",
        _SENSORS,
        "0.5)) / per_axis",
        "0.5)) / per_axis / 2",
    ),
    (
        "observed_halved",
        "the model receives half of the reconstruction",
        _SENSORS,
        "forward(self.sensors.reconstruct(readings))",
        "forward(self.sensors.reconstruct(readings) / 2)",
    ),
    # The risks
    ("risk_absolute", "the loss is not squared", _SAMPLES, ".square().mean(dim=1)", ".abs().mean(dim=1)"),
    ("risk_summed", "the loss is summed over the queries", _SAMPLES, ".mean(dim=1)", ".sum(dim=1)"),
    ("targets_mistimed", "the targets belong to half the query's time", _SAMPLES, "t[chunk])", "t[chunk] / 2)"),
    ("complexity_over_q", "R̂ divides by nq, not n√q", _RADEMACHER, _NORMALISATION, "t.numel()"),
    ("complexity_root_n", "R̂ divides by √(nq), not n√q", _RADEMACHER, _NORMALISATION, "t.numel() ** 0.5"),
    ("complexity_one_slope", "R̂ varies one slope at a time", _RADEMACHER, "abs().sum(1)", "abs().amax(1)"),
    (
        "complexity_adds_up",
        "R̂ grows with each layer, as if the weights were not shared",
        _RADEMACHER,
        _NORMALISATION,
        f"{_NORMALISATION} / max(1, model.depth - 1)",
    ),
    (
        "complexity_per_mode",
        "R̂ grows with each mode, as if the modes had weights",
        _RADEMACHER,
        _NORMALISATION,
        f"{_NORMALISATION} / (model.cutoff + 1) ** 0.5",
    ),
    (
        "ascent_descends",
        "the ascent for R̂ follows the negative gradient",
        _RADEMACHER,
        "* gradient.sign()",
        "* -gradient.sign()",
    ),
    # The training
    ("gradients_pile_up", "the gradients are never reset", _TRAINER, "self.optimiser.zero_grad()", "pass"),
    (
        "rate_constant",
        "the learning rate does not decay",
        "training/schedule.py",
        "math.cos(math.pi * progress)",
        "1.0",
    ),
    ("never_steps", "the optimiser never takes a step", _TRAINER, "self.optimiser.step()", "pass"),
)

MUTANTS = tuple(SourceMutant(f"picard.{name}", *rest) for name, *rest in _FAULTS)
