"""Shows the faults of torchfsm 0.0.6 that fnocheck reports, with torch and torchfsm alone.

For u_t = u_xx + u - u^3 on 50 points, the eigenvalue 1 - k^2 at k = 1 is rounded to a tiny nonzero number. ETDRK1 and
ETDRK2 divide by it. And the 2/3 rule retains the frequency N/3, whose square aliases into itself.
"""

import math

import torch
from torchfsm.integrator import ETDRKIntegrator, SETDRKIntegrator
from torchfsm.mesh import MeshGrid
from torchfsm.operator import ImplicitSource, Laplacian


def compute_first_amplitude(integrator, point_count):
    """Return the amplitude of the mode k = 1 at t = 0.5."""
    mesh = MeshGrid([(0, 2 * math.pi, point_count)], dtype=torch.float64)
    u0 = 0.8 * torch.sin(mesh.x) + 0.3 * torch.cos(2 * mesh.x) + 0.1
    operator = Laplacian() + ImplicitSource() - ImplicitSource(lambda u: u**3)
    operator.set_integrator(integrator)
    u = operator.integrate(u0[None, None], dt=0.025, step=20, mesh=mesh)
    return 2 * abs(complex(torch.fft.fft(u[0, 0], norm="forward")[1]))


expected = compute_first_amplitude(SETDRKIntegrator.SETDRK4, 50)
for integrator in (ETDRKIntegrator.ETDRK1, ETDRKIntegrator.ETDRK2):
    amplitude_64 = compute_first_amplitude(integrator, 64)
    amplitude_50 = compute_first_amplitude(integrator, 50)
    print(f"{integrator.name}: {amplitude_64:.4f} on 64 points, {amplitude_50:.4f} on 50, expected {expected:.4f}")
    assert abs(amplitude_64 - expected) < 0.005
    assert not abs(amplitude_50 - expected) < 0.1  # also true for NaN

# For u_t = u_xx + u^2, cos(6x + 0.5) keeps its phase. On 18 points its square aliases into the mode 6, and changes it.
for point_count, has_alias in ((18, True), (20, False)):
    mesh = MeshGrid([(0, 2 * math.pi, point_count)], dtype=torch.float64)
    operator = Laplacian() + ImplicitSource(lambda u: u**2)
    u = operator.integrate(torch.cos(6 * mesh.x + 0.5)[None, None], dt=0.01, step=2, mesh=mesh)
    phase = float(torch.fft.fft(u[0, 0])[6].angle())
    print(f"The phase on {point_count} points is {phase:.6f}, expected 0.5")
    assert (abs(phase - 0.5) > 1e-3) == has_alias
