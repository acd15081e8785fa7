"""Each function sets up one comparison, and checks the baseline's answer before anything is timed."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import torch
from baselines import DenseGalerkinSolver, DirectPicard
from neuralop.layers.skip_connections import skip_connection
from neuralop.layers.spectral_convolution import SpectralConv
from neuralop.models import FNO
from steps import LEARNING_RATE, create_step
from timing import Workload, measure_median_times
from torch import nn
from torchfsm.mesh import MeshGrid
from torchfsm.operator import ImplicitSource, Laplacian

from fnocheck import certify_elliptic, certify_heat, impl
from fnocheck.properties.subjects.formulas import create_torch_reaction
from fnocheck.reference import parse


@dataclass
class Row:
    """One comparison of the benchmark table.

    Attributes:
        ours: fnocheck's workload.
        peers: the peers' workloads by name, with None for a peer that is not installed.
        floor: only the FFTs or matrix products that fnocheck's workload requires.
        remark: a note that is printed below the row.
        count: the number of a peer's calls that one call of `ours` replaces.
    """

    ours: Workload
    peers: dict[str, Workload | None]
    floor: Workload
    remark: str = ""
    count: int = 1


def _create_training_step(model: impl.LatticeFNO, x: torch.Tensor, y: torch.Tensor, own_loop: bool) -> Workload:
    """Return a step of the trainer that `fnocheck train` runs or, with `own_loop`, of the peers' training loop."""
    if own_loop:
        return create_step(model, x, y)
    trainer = impl.lattice_trainer(model, x, y, impl.Schedule(epochs=1, batch=len(x), learning_rate=LEARNING_RATE))
    return partial(trainer.step, torch.arange(len(x), device=x.device))


def _create_product_floor(like: torch.Tensor, *shapes: tuple[int, int, int, int]) -> Workload:
    """Return matrix products on the device of `like`. Each of `shapes` is (count, m, k, n), for m x k times k x n."""
    pairs = [(count, like.real.new_ones(m, k), like.real.new_ones(k, n)) for count, m, k, n in shapes]
    return lambda: [(left @ right).shape for count, left, right in pairs for _ in range(count)]


def _create_fft_floor(field: torch.Tensor, dim: int, pair_count: int) -> Workload:
    """Return `pair_count` forward and inverse FFTs over the last `dim` axes of `field`."""
    axes = tuple(range(-dim, 0))
    forward, backward = (torch.fft.fftn, torch.fft.ifftn) if field.is_complex() else (torch.fft.rfftn, torch.fft.irfftn)
    return lambda: [backward(forward(field, dim=axes), field.shape[-dim:], dim=axes).shape for _ in range(pair_count)]


def create_lattice_step_row(
    device: str, batch: int = 16, side: int = 32, bound: int = 9, own_loop: bool = False
) -> Row:
    """The sizes of Section 4.3: two layers of 16 channels on 1024 points, with complex data."""
    modes = impl.hyperbolic_cross(2, bound)
    points = impl.Lattice((1, 721), side**2)
    ours = impl.LatticeFNO(modes, points, complex_data=True).to(device)
    mode_counts = (2 * int(modes.max()) + 1,) * 2
    peer = FNO(
        mode_counts,
        1,
        1,
        16,
        2,
        complex_data=True,
        use_channel_mlp=False,
        lifting_channel_ratio=0,
        projection_channel_ratio=1,
    )
    x, y = torch.randn(2, batch, 1, side, side, dtype=torch.complex64, device=device)
    row_count = 2 * batch * 16
    return Row(
        _create_training_step(ours, x.flatten(2), y.flatten(2), own_loop),
        {"neuraloperator": create_step(peer.to(device), x, y)},
        _create_product_floor(
            x,
            (3, row_count, side**2, 2 * len(modes)),
            (3, row_count, 2 * len(modes), side**2),
            (3, 16, 16, 2 * batch * side**2),
        ),
        "neuraloperator 2.0.0 keeps the wrong modes for complex data, at the same cost, so its output is not compared",
    )


def create_grid_step_row(
    device: str,
    grid: tuple[int, ...] = (64, 64),
    bound: int = 8,
    width: int = 32,
    layers: int = 4,
    batch: int = 16,
    own_loop: bool = False,
) -> Row:
    """One architecture on all sides: linear P and Q, and GELU after every layer. Their outputs must agree."""
    dim = len(grid)
    modes = impl.box(dim, bound)
    ours = impl.LatticeFNO(modes, impl.Grid(grid), widths=[width] * (layers + 1), embedding="none")
    blocks = (_Block(layer, dim, bound) for layer in ours.layers)
    peer = nn.Sequential(_Pointwise(ours.lifting.matrices[0]), *blocks, _Pointwise(ours.projection.matrices[0]))
    x, y = torch.randn(2, batch, 1, *grid, device=device)
    peer_misplaces_modes = any(side % 2 for side in grid[:-1])
    if not peer_misplaces_modes:
        _assert_float32_agreement(peer.to(device)(x), ours.to(device)(x))
    row_count = batch * width * math.prod(grid[:-1])
    column_count = 2 * bound + 2
    return Row(
        _create_training_step(ours.to(device), x, y, own_loop),
        {"neuraloperator": create_step(peer.to(device), x, y), "JAX": _create_jax_step(ours, bound, x, y)},
        _create_product_floor(
            x,
            (2 * layers - 1, row_count, grid[-1], column_count),
            (2 * layers - 1, row_count, column_count, grid[-1]),
            (3 * layers - 3, width, width, batch * math.prod(grid)),
        ),
        "neuraloperator 2.0.0 misplaces modes on this grid, so its output is not compared" * peer_misplaces_modes,
    )


def _create_jax_step(model: impl.LatticeFNO, bound: int, x: torch.Tensor, y: torch.Tensor) -> Workload | None:
    """Return None unless JAX and optax are installed."""
    if not (find_spec("jax") and find_spec("optax")):
        return None
    from jax_peer import JaxStep

    step = JaxStep(model, bound, x, y, LEARNING_RATE)
    _assert_float32_agreement(torch.from_numpy(step.compute_output()).to(x.device), model(x))
    return step


def _assert_float32_agreement(actual: torch.Tensor, expected: torch.Tensor) -> None:
    """The tolerance is a tenth of TF32's unit roundoff, so it also detects reduced precision on one side."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=2**-11 / 10 * float(expected.detach().abs().max()))


def create_convolution_row(device: str, grid: tuple[int, ...], bound: int, width: int = 32, batch: int = 16) -> Row:
    """The spectral layer alone, forwards and backwards."""
    ours = impl.SpectralConvolution(impl.box(len(grid), bound), impl.Grid(grid), channels_in=width, channels_out=width)
    peer = _create_spectral_conv(ours.kernel, len(grid), bound, bias=False).to(device)
    x, gradient = torch.randn(2, batch, width, *grid, device=device)
    torch.testing.assert_close(peer(x), ours.to(device)(x), rtol=0, atol=1e-4)

    def run_pass(layer: nn.Module) -> None:
        torch.autograd.grad(layer(x.requires_grad_()), [x, *layer.parameters()], gradient)

    return Row(
        partial(run_pass, ours), {"neuraloperator": partial(run_pass, peer)}, _create_fft_floor(gradient, len(grid), 2)
    )


@torch.no_grad()
def _create_spectral_conv(kernel: nn.Module, dim: int, bound: int, bias: bool) -> SpectralConv:
    """Return neuraloperator's layer with the weights of `kernel`."""
    width = kernel.channels_in
    mode_counts = (2 * bound + 1,) * dim
    conv = SpectralConv(width, width, mode_counts, bias=bias)
    conv.weight.tensor.copy_(
        kernel.get_matrices().view(*mode_counts, width, width)[..., bound:, :, :].movedim((-1, -2), (0, 1))
    )
    return conv


class _Pointwise(nn.Module):
    """neuraloperator's own linear skip, with these weights."""

    def __init__(self, matrix: torch.Tensor) -> None:
        super().__init__()
        self.skip = skip_connection(matrix.shape[1], len(matrix), bias=False, skip_type="linear")
        self.skip.conv.weight.detach().copy_(matrix.detach()[..., None])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.skip(x)


class _Block(nn.Module):
    """One of our layers in neuraloperator's parts. Its `FNOBlocks` would apply GELU twice."""

    @torch.no_grad()
    def __init__(self, layer: nn.Module, dim: int, bound: int) -> None:
        super().__init__()
        self.conv = _create_spectral_conv(layer.kernel, dim, bound, bias=True)
        self.local = _Pointwise(layer.local)
        self.conv.bias.copy_(layer.bias.normal_().view_as(self.conv.bias))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.gelu(self.conv(x) + self.local(x))


def create_elliptic_data_row(device: str, bound: int = 25, batch: int = 64, dim: int = 2) -> Row:
    """fnocheck solves a batch, as `fnocheck train lattice` does. The reported time is per sample."""
    field = impl.RandomField(dim, 9, eta=0.2 if dim < 3 else 0.05)
    modes = impl.box(dim, bound)
    modes = modes[modes.any(dim=1)]
    a = field.coefficients(torch.rand(batch, len(field.beta), dtype=torch.float64)).to(device)
    solver = impl.EllipticSolver(field.modes, modes)
    load = impl.forcing(modes).to(device)
    baseline = partial(DenseGalerkinSolver(field.modes, modes).to(device), a[0], load)
    torch.testing.assert_close(baseline(), solver(a[:1], load)[0].to(torch.complex64), rtol=0, atol=1e-4)
    padded = torch.ones(batch, dim, *[2 * bound + 6] * dim, dtype=torch.complex64, device=device)
    return Row(partial(solver, a, load), {"dense solve": baseline}, _create_fft_floor(padded, dim, 16), count=batch)


def _create_paper_predictions(batch: int, side: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return a, f and predictions for the paper's problem on a grid. Their error is 2%, like the trained model's."""
    field = impl.RandomField(2, 9, eta=0.2)
    grid = impl.Grid([side, side])
    solver = impl.EllipticSolver(field.modes, impl.box(2, 25))
    a = field.coefficients(torch.rand(batch, len(field.beta), dtype=torch.float64))
    load = impl.forcing(solver.modes)
    u = solver(a, load)
    noise = torch.randn_like(u) / (1 + solver.modes.square().sum(1))
    u += 0.02 * noise * u.norm(dim=1, keepdim=True) / noise.norm(dim=1, keepdim=True)
    f = impl.evaluate(solver.modes, load[None], grid)[0]
    return impl.evaluate(field.modes, a, grid), f, impl.evaluate(solver.modes, u, grid)


def create_elliptic_certificate_row(device: str, batch: int = 64, side: int = 32) -> Row:
    """The certificate in float64, against a forward pass of the paper's model on as many points."""
    a, f, u = (field.to(device) for field in _create_paper_predictions(batch, side))
    model = impl.LatticeFNO(impl.hyperbolic_cross(2, 9), impl.Lattice((1, 721), side**2), complex_data=True)
    model.to(device).requires_grad_(False)
    inputs = a.flatten(1)[:, None]
    peers = {
        "float64 model": partial(copy.deepcopy(model).double(), inputs),
        "float32 model": partial(model, inputs.to(torch.complex64)),
    }
    bounds = certify_elliptic(a, f, u)
    assert not any(bounds.reasons)
    (seconds,) = measure_median_times(partial(certify_elliptic, a[:1], f, u[:1], rigorous=True), seconds=0)
    remark = f"upper / lower is at most {(bounds.upper / bounds.lower).max():.3f}; rigorous: {seconds:.2f} s a sample"
    return Row(partial(certify_elliptic, a, f, u), peers, _create_fft_floor(a, 2, 20), remark)


def create_heat_certificate_row(
    device: str, grid: tuple[int, ...] = (64,), batch: int = 32, reaction: str = "u - u^3", error: float = 7e-6
) -> Row:
    """The certificate of one block in float64, against the model and on the data of `fnocheck train picard`.

    The predictions are the solution plus a smooth drift, which reaches `error` in the sup norm.
    """
    dim = len(grid)
    torus = impl.Torus(dim)
    regime = impl.Regime(radius=1, bound=2.2**dim, lipschitz=13.56, horizon=0.0156 if dim < 3 else 0.0149)
    ball = impl.SobolevBall(torus, grid, smoothness=(dim + 1) / 2, radius=1)
    fields = impl.GaussianProcess(dim, (dim + 9) / 2).sample(ball, 2 * batch, torch.Generator().manual_seed(0))
    u0, drift = fields.to(device, torch.float64).chunk(2)
    function = create_torch_reaction(parse(reaction, ["u"]), dim)
    states = [u0]
    for _ in range(8):
        states.append(impl.evolve(torus, function, states[-1], regime.horizon / 8, steps=8))
    drift = error / 8 * drift / drift.abs().amax(tuple(range(1, dim + 1)), keepdim=True)
    u = torch.stack([state + index * drift for index, state in enumerate(states)], dim=1)
    times = torch.linspace(0, regime.horizon, 9, dtype=torch.float64)
    model = impl.PicardFNO(torus, regime, cutoff=grid[0] // 2 - 1, depth=5, steps=8)
    model.to(device, torch.float64).requires_grad_(False)
    bounds = certify_heat(u, times, reaction)
    assert not any(bounds.reasons)
    (seconds,) = measure_median_times(partial(certify_heat, u[:1], times, reaction, rigorous=True), seconds=0)
    remark = f"upper / lower is at most {(bounds.upper / bounds.lower).max():.3f}; rigorous: {seconds:.2f} s a sample"
    peers = {"float64 model": partial(model, u0)}
    return Row(partial(certify_heat, u, times, reaction), peers, _create_fft_floor(u, dim, 20), remark)


def create_picard_forward_row(
    device: str,
    grid: tuple[int, ...] = (64, 64),
    cutoff: int = 16,
    batch: int = 8,
    steps: int = 16,
    depth: int = 8,
    dtype: torch.dtype = torch.float32,
    backward: bool = False,
) -> Row:
    regime = impl.Regime(radius=0.5, bound=1, lipschitz=1, horizon=0.5)
    model = impl.PicardFNO(impl.Torus(len(grid)), regime, cutoff=cutoff, depth=depth, steps=steps, taper="fejer")
    model.to(device, dtype).nonlinearity.angles.detach().normal_()
    u0 = torch.rand(batch, *grid, device=device, dtype=dtype) - 0.5
    baseline = DirectPicard(model, u0)
    torch.testing.assert_close(model(u0), baseline(u0), rtol=0, atol=1e-5)

    def run_pass(network: DirectPicard | nn.Module) -> None:
        with torch.set_grad_enabled(backward):
            output = network(u0)
        if backward:
            output.square().sum().backward()

    floor = _create_fft_floor(u0.new_ones(batch, steps + 1, *grid), len(grid), depth * (1 + backward))
    return Row(partial(run_pass, model), {"definition": partial(run_pass, baseline)}, floor)


def create_heat_data_row(
    device: str,
    grid: tuple[int, ...] = (64, 64),
    batch: int = 16,
    steps: int = 40,
    diffusion: float = 1.0,
    degree: int = 3,
    is_dense: bool = False,
    is_default_call: bool = False,
) -> Row:
    """u_t = diffusion Laplacian(u) + u - u^degree to T = 1 in float64: Allen-Cahn for 3, and Fisher-KPP for 2.

    torchfsm takes `steps` steps. Each other solver takes the fewest steps whose error at T is at most torchfsm's.
    With `is_dense`, every solver but torchfsm returns the values after each of its steps. With
    `is_default_call`, fnocheck chooses its own steps by doubling, and exponax takes the fewest for fnocheck's error.
    """
    dim = len(grid)
    torus = impl.Torus(dim, diffusion=diffusion)
    reaction = {2: impl.fisher_kpp, 3: impl.allen_cahn}[degree]
    nodes = torch.meshgrid(
        [torch.arange(side, dtype=torch.float64) * (2 * math.pi / side) for side in grid], indexing="ij"
    )
    modes = torch.randint(-2, 3, (6, dim)).double()
    phases = 6 * torch.rand(batch, 6, *[1] * dim, dtype=torch.float64)
    u0 = (torch.cos(torch.tensordot(modes, torch.stack(nodes), 1) + phases).sum(dim=1) / 6).to(device)
    u0 = (1 + u0) / 2 if degree == 2 else u0  # a negative solution of Fisher-KPP blows up
    operator = diffusion * Laplacian() + ImplicitSource() - ImplicitSource(lambda u: u**degree)
    operator.register_mesh(MeshGrid([(0, 2 * math.pi, side) for side in grid], device=device, dtype=torch.float64), 1)
    operator.integrate(u0[:, None], dt=1 / steps, step=1)  # builds its weights, which every later call reuses

    def run_torchfsm() -> torch.Tensor:
        return operator.integrate(u0[:, None], dt=1 / steps, step=steps)[:, 0]

    def run_fnocheck(step_count: int | None, function: Callable = reaction) -> torch.Tensor:
        if is_dense:
            return impl.integrate(torus, function, u0, 1.0, steps=step_count).on_grid()[:, -1]
        return impl.evolve(torus, function, u0, 1.0, steps=step_count)

    def measure_error(values: torch.Tensor) -> float:
        return float((values - exact).abs().max())

    # A `Varying` reaction is evaluated on the full grid, so the reference does not depend on the coarse grids.
    exact = impl.evolve(torus, impl.Varying(lambda t, x, u: reaction(u)), u0, 1.0, steps=8 * steps)
    peers = {"torchfsm": run_torchfsm, "exponax": None}
    peer_error = measure_error(run_torchfsm())
    assert peer_error < 1e-4
    step_count = None
    if is_default_call:
        peer_error = measure_error(run_fnocheck(None))
        del peers["torchfsm"]  # its fixed steps do not reach that error
    else:
        step_counts = range(1, 4 * steps)
        step_count = next(count for count in step_counts if measure_error(run_fnocheck(count)) <= peer_error)
    sizes = []
    run_fnocheck(step_count, lambda u: sizes.append(u.numel()) or reaction(u))
    full_grid_count = math.ceil(sum(sizes) / u0.numel())
    remark = (
        f"{len(sizes)} values of F, on the points of {full_grid_count} full grids, in {step_count or 'doubled'} steps "
        f"against {steps}, for an error of at most {peer_error:.1e}"
    )
    if find_spec("exponax"):
        from exponax_peer import ExponaxSolve

        equation = {"diffusion": diffusion, "degree": degree, "is_dense": is_dense}
        peers["exponax"] = ExponaxSolve(
            u0, exact, peer_error, range(1, (8 if is_default_call else 2) * steps), **equation
        )
        remark += f"; exponax takes {peers['exponax'].step_count} steps"
    return Row(partial(run_fnocheck, step_count), peers, _create_fft_floor(u0, dim, full_grid_count), remark)


create_heat_trajectory_row = partial(create_heat_data_row, is_dense=True)
