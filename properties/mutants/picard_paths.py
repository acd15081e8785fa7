"""Faults injected into size thresholds and rarely taken branches of `impl/picard` and the trainer."""

from .source_mutant import SourceMutant

_COARSE = "picard/coarse_grids.py"
_CONSTANTS = "picard/constants.py"
_DUHAMEL = "picard/duhamel.py"
_MODEL = "picard/model.py"
_RHO = "picard/nonlinearity.py"
_SAMPLES = "picard/samples.py"
_SENSORS = "picard/sensors.py"
_SOBOLEV = "picard/sobolev.py"
_TRAINER = "training/trainer.py"
_SOAP = "training/soap.py"

_FAULTS = (
    # The model
    (
        "scan_nine_levels",
        "the Duhamel scan stops at 9 levels",
        _DUHAMEL,
        "range(steps.bit_length())",
        "range(min(9, steps.bit_length()))",
    ),
    (
        "cell_index_capped",
        "the ReLU cell index is capped at 1023",
        _RHO,
        ".add_(half_count).long()",
        ".add_(half_count).long().clamp_(max=1023)",
    ),
    (
        "query_chunks_reversed",
        "the chunks of queries are concatenated in reverse order",
        "picard/trajectory.py",
        "for chunk in chunks]",
        "for chunk in chunks][::-1]",
    ),
    ("clipping_warning_late", "a rollout warns only 1% above R", _MODEL, "(1 + 1e-5)", "(1 + 1e-2)"),
    (
        "model_scales_input",
        "the model halves its input in place after reading it",
        _MODEL,
        "        for remaining_count in",
        "        u0.detach().mul_(0.5)\n        for remaining_count in",
    ),
    (
        "query_block_half_radius",
        "a query's block starts from a state that is clipped to R / 2",
        _MODEL,
        ".clamp(-radius, radius)",
        ".clamp(-radius / 2, radius / 2)",
    ),
    (
        "state_loses_lengths",
        "a loaded state leaves the model's lengths unchanged",
        _MODEL,
        "lengths=tuple(lengths), diffusion=diffusion",
        "diffusion=diffusion",
    ),
    # Constants and nonlinearities
    (
        "norm_first_chunk",
        "the search for C_S uses the first chunk of times for every chunk",
        _CONSTANTS,
        "torch.exp(-chunk * ",
        "torch.exp(-chunks[0][: len(chunk)] * ",
    ),
    ("lipschitz_coarse_mesh", "the search for Lip F uses 2^12 points", _CONSTANTS, "18 / len(box)", "12 / len(box)"),
    (
        "power_even",
        "the power nonlinearity drops the sign of u",
        "picard/reactions.py",
        "strength * u.sign() *",
        "strength *",
    ),
    # The solver and the data
    (
        "solver_symbol_axis",
        "in d = 3 the solver's symbol uses the first axis twice",
        "picard/full_basis.py",
        "self.wavevectors.square().sum(-1)",
        "self.wavevectors[..., [0, 0, 2] if len(grid) == 3 else slice(None)].square().sum(-1)",
    ),
    (
        "coarse_grid_unchecked",
        "a segment is accepted although its coarse grid aliases F",
        _COARSE,
        "start_aliasing, aliasing) > truncation",
        "start_aliasing, aliasing) == math.inf",
    ),
    ("coarse_grid_loose", "a coarse grid omits 64 times the error of the steps", _COARSE, "= 1 / 4", "= 64"),
    (
        "coarse_grid_batch_scale",
        "a coefficient is negligible relative to the batch, not to its sample",
        "picard/truncation.py",
        "max(axis=1, keepdims=True, initial",
        "max(keepdims=True, initial",
    ),
    (
        "coarse_grid_history",
        "a repeated segment starts from the Adams history of the rejected one",
        "picard/stepping.py",
        "stepper._history = [",
        "stepper._history = self._history if grid == self.grid else [",
    ),
    (
        "coarse_grid_misses_kink",
        "a coarse grid is used although F has a kink between its nodes",
        "picard/reaction_probes.py",
        "_DIFFERENCE = 2**-40",
        "_DIFFERENCE = 1",
    ),
    (
        "coarse_grid_drops_data",
        "the first coarse grid omits small modes of u0 that exceed the error of the steps",
        _COARSE,
        "if start_index == 0:",
        "if False:",
    ),
    (
        "coarse_grid_ignores_growth",
        "a coarse grid omits small modes that F amplifies later",
        _COARSE,
        "return damping * ",
        "return ",
    ),
    (
        "coarse_grid_attenuates_nodes",
        "`integrate` discounts an error that decays before the final time, although it returns every step",
        _COARSE,
        "if self._stepper.is_dense or index",
        "if index",
    ),
    (
        "solver_chunks_reversed",
        "the chunks of a large batch are concatenated in reverse order",
        "picard/solver.py",
        "torch.cat(final_values)",
        "torch.cat(final_values[::-1])",
    ),
    (
        "doubling_bound_small",
        "the bound on the change of a large batch is 64 times too small",
        "picard/solver.py",
        "return 2 * float(",
        "return 1 / 32 * float(",
    ),
    (
        "small_transform_conjugates",
        "the solver's matrix transform omits the conjugate coefficients",
        "picard/matrix_transform.py",
        "waves[:, 1:] *= 2",
        "waves[:, 1:] *= 1",
    ),
    (
        "compiled_stage_mirrored",
        "the solver's compiled kernel evaluates a stage at −x",
        "picard/spectral_operations.py",
        "run_rule(terms)[0]",
        "run_rule(terms)[0].flip(-1).roll(1, -1) if kind == StageKind.SYNTHESIS else run_rule(terms)[0]",
    ),
    (
        "traced_sum_subtracts",
        "the record of a polynomial F turns each sum into a difference",
        "picard/reaction_tracing.py",
        "emit(right, alpha, left)",
        "emit(right, -alpha, left)",
    ),
    (
        "coarse_grid_negative_modes",
        "a change of grid drops the negative wavenumbers",
        "picard/full_basis.py",
        ", slice(1 - size // 2, None)]",
        "]",
    ),
    (
        "adams_any_sample",
        "an Adams step requires only one smooth sample",
        "picard/multistep.py",
        "excesses.max()",
        "excesses.min()",
    ),
    (
        "target_chunks_reversed",
        "the chunks of targets are concatenated in reverse order",
        _SAMPLES,
        "torch.cat(targets)",
        "torch.cat(targets[::-1])",
    ),
    (
        "risk_first_chunk",
        "the risk counts only the first chunk",
        _SAMPLES,
        "range(0, len(samples), chunk_size)",
        "range(0, 1, chunk_size)",
    ),
    (
        "draw_chunks_reversed",
        "the chunks of suprema are concatenated in reverse order",
        "picard/rademacher.py",
        "for chunk in chunks]",
        "for chunk in chunks][::-1]",
    ),
    (
        "sobolev_norm_squared",
        "the H^s norm omits the square root",
        _SOBOLEV,
        ".square().sum(-1).sqrt()",
        ".square().sum(-1)",
    ),
    ("matern_one_dimension", "the Matérn exponent assumes d = 1", _SOBOLEV, "len(ball.basis.grid) / 2", "1 / 2"),
    (
        "sensors_cell_edges",
        "regular sensors in a box lie on the cells' edges",
        _SENSORS,
        "Torus) else 0.5)",
        "Torus) else 0)",
    ),
    (
        "reconstruction_batch_norm",
        "a reconstruction is scaled by the batch's largest norm",
        _SENSORS,
        "keepdim=True) / self",
        "keepdim=True).max() / self",
    ),
    # Products, nodes and arguments
    (
        "product_first_block",
        "a product repeats its first 1024 blocks",
        "kernels/products.py",
        "values.reshape(block_count, column_count, trailing_size)",
        "values.reshape(block_count, column_count, trailing_size)[torch.arange(block_count) % 1024]",
    ),
    (
        "nodes_reversed",
        "F receives the coordinates in reverse order",
        "picard/reactions.py",
        "basis.nodes(like)",
        "basis.nodes(like)[::-1]",
    ),
    (
        "model_norm_fejer",
        "the model reports C_S of Fejér's cutoff",
        _MODEL,
        "self.regime.horizon, self.cutoff, self.taper)",
        'self.regime.horizon, self.cutoff, "fejer")',
    ),
    (
        "delta_on_boundary",
        "a point mass at x = 0 is accepted",
        "picard/operators.py",
        "0 < position < self.length",
        "0 <= position < self.length",
    ),
    ("default_matern", "the default Matérn smoothness is 3.5", _SOBOLEV, "None = 2.5", "None = 3.5"),
    # Training
    (
        "processes_equal_weights",
        "processes with unequal batches have equal weights",
        _TRAINER,
        "len(local_indices) * self.process_count / len(sample_indices)",
        "1",
    ),
    (
        "soap_side_limit",
        "SOAP does not rotate a side of 512",
        _SOAP,
        "size <= MAX_ROTATED_AXIS_SIZE",
        "size < MAX_ROTATED_AXIS_SIZE",
    ),
    (
        "same_order_each_epoch",
        "every epoch visits the samples in the same order",
        _TRAINER,
        "[schedule.seed, epoch]",
        "[schedule.seed, 0]",
    ),
    (
        "plateau_early",
        "the rate falls one epoch early on a plateau",
        "training/schedule.py",
        "> _PLATEAU_EPOCH_COUNT",
        ">= _PLATEAU_EPOCH_COUNT",
    ),
    (
        "moments_not_restored",
        "a restored trainer has no optimiser state",
        _TRAINER,
        '{"state": optimiser_state}',
        '{"state": {}}',
    ),
    (
        "cache_in_inference_mode",
        "a table that is first requested in inference mode is cached as an inference tensor",
        "caching.py",
        "torch.inference_mode(False)",
        "torch.no_grad()",
    ),
    (
        "graph_skips_pre_hooks",
        "a step runs as a CUDA graph although the model has a backward pre-hook",
        "kernels/modes.py",
        " or module._backward_pre_hooks",
        "",
    ),
    (
        "rate_not_scaled",
        "the learning rate ignores the slope of the data",
        "picard/training.py",
        "min(1, slope / model.regime.lipschitz)",
        "1",
    ),
)

MUTANTS = tuple(SourceMutant(f"picard.{name}", *rest) for name, *rest in _FAULTS)
