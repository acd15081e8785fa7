"""The finite-volume matrix of -(a u')' + V u, and the lowest eigenvalue of that differential operator."""

from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

from ..balls import Real, get_context
from ..errors import InputError
from .operators import FiniteVolumeOperator

MAX_CELL_COUNT = 32


@lru_cache(maxsize=256)
def compute_eigenpairs(
    operator: FiniteVolumeOperator, cell_count: int, bits: int
) -> tuple[list[Real], list[Fraction], list[list[Real]]]:
    """Diagonalise the matrix of `operator` on `cell_count` cells, with `bits` bits.

    The matrix is assembled from the energy of a resistor network whose nodes are the endpoints, the cell centres and
    the point masses. Nodes other than cell centres have no volume, and are eliminated.

    Returns:
        The eigenvalues; the knots (endpoints and cell centres) as fractions of the length; and the values of each
        eigenvector at the knots.
    """
    if cell_count > MAX_CELL_COUNT:
        raise InputError(f"cell_count must be at most {MAX_CELL_COUNT}, got {cell_count}")
    mp = get_context(bits)
    length = operator.length
    width = length / cell_count
    centres = [(j + Fraction(1, 2)) * width for j in range(cell_count)]
    nodes = sorted({Fraction(0), length, *centres, *(position for position, _ in operator.deltas)})
    energy = {node: dict.fromkeys(nodes, Fraction(0)) for node in nodes}
    for left, right in pairwise(nodes):
        conductance = 1 / _integrate_step_function([1 / a for a in operator.diffusion], length, left, right)
        for first, second in ((left, right), (right, left)):
            energy[first][first] += conductance
            energy[first][second] -= conductance
    ends = dict(zip((Fraction(0), length), operator.ends, strict=True))
    for position, strength in (*operator.deltas, *ends.items()):
        energy[position][position] += strength or 0
    free_nodes = [node for node in nodes if ends.get(node, 0) is not None]
    centre_weights = {node: {centre: Fraction(centre == node) for centre in centres} for node in nodes}
    eliminated = []
    for node in [node for node in free_nodes if node not in centres]:
        free_nodes.remove(node)
        weights = {neighbour: -energy[node][neighbour] / energy[node][node] for neighbour in free_nodes}
        eliminated.append((node, weights))
        for row in free_nodes:
            for column, weight in weights.items():
                energy[row][column] += energy[row][node] * weight
    for node, weights in reversed(eliminated):
        for centre in centres:
            terms = (weight * centre_weights[neighbour][centre] for neighbour, weight in weights.items())
            centre_weights[node][centre] = sum(terms, Fraction(0))
    matrix = mp.matrix([[mp.convert(energy[row][column]) for column in centres] for row in centres])
    for j in range(cell_count):
        matrix[j, j] += _integrate_potential(operator, j * width, (j + 1) * width, bits)
    eigenvalues, vectors = mp.eigsy(matrix / mp.convert(width))
    knots = [Fraction(0), *centres, length]
    interpolation = mp.matrix([[mp.convert(centre_weights[knot][centre]) for centre in centres] for knot in knots])
    values = interpolation * vectors * mp.sqrt(cell_count)
    return (
        [mp.chop(eigenvalue, 2 ** (32 - bits)) for eigenvalue in eigenvalues],
        [knot / length for knot in knots],
        values.T.tolist(),
    )


def _integrate_step_function(values: list[Fraction], length: Fraction, start: Fraction, end: Fraction) -> Fraction:
    """Integrate over [start, end] the function that has `values` on equal pieces of [0, length]."""
    piece = length / len(values)
    overlaps = (min(end, (j + 1) * piece) - max(start, j * piece) for j in range(len(values)))
    return sum((value * overlap for value, overlap in zip(values, overlaps, strict=True) if overlap > 0), Fraction(0))


def _integrate_potential(operator: FiniteVolumeOperator, start: Fraction, end: Fraction, bits: int) -> Real:
    """Integrate the potential V, without its point masses, over [start, end]."""
    mp = get_context(bits)
    total = mp.convert(_integrate_step_function(list(operator.potential), operator.length, start, end))
    for position, strength, exponent in operator.singularities:
        near, far = sorted(mp.convert(abs(x - position)) ** mp.convert(1 - exponent) for x in (start, end))
        total += (far + near if start < position < end else far - near) * mp.convert(strength / (1 - exponent))
    return total


@lru_cache
def compute_lowest_eigenvalue(operator: FiniteVolumeOperator) -> float:
    """Return the lowest eigenvalue of the differential operator, by shooting with exact solutions.

    It must lie in [-16, 64]. A singularity must be the only term of V, with a = 1 and p = 1/2.
    """
    mp = get_context(100)

    def compute_residual(eigenvalue: Real) -> Real:
        left, right = operator.ends
        value, flux = (mp.zero, mp.one) if left is None else (mp.one, mp.convert(left))
        for transfer in _compute_transfer_matrices(operator, eigenvalue):
            value, flux = transfer * mp.matrix([value, flux])
        return value if right is None else flux + mp.convert(right) * value

    lower_limit = next(eigenvalue for eigenvalue in mp.arange(-16, 64, 0.5) if compute_residual(eigenvalue + 0.5) <= 0)
    return float(mp.findroot(compute_residual, (lower_limit, lower_limit + 0.5), solver="anderson"))


def _compute_transfer_matrices(operator: FiniteVolumeOperator, eigenvalue: Real) -> list[Real]:
    """Return the matrices that map (u, a u') from the left endpoint to the right one, in order."""
    mp = get_context(100)
    length = operator.length
    if operator.singularities:
        ((position, strength, exponent),) = operator.singularities
        if 2 * exponent != 1 or set(operator.diffusion) != {Fraction(1)} or any(operator.potential) or operator.deltas:
            raise InputError(f"a singularity must be the only term of V, with a = 1 and p = 1/2, got {operator}")
        reflection = mp.diag([1, -1])
        before, after = (
            _compute_singular_transfer(strength, eigenvalue, distance) for distance in (position, length - position)
        )
        return [reflection * before**-1 * reflection, after]
    piece_counts = [len(operator.diffusion), len(operator.potential)]
    breakpoints = {length * j / count for count in piece_counts for j in range(count + 1)} | {
        x for x, _ in operator.deltas
    }
    matrices = []
    for start, end in pairwise(sorted(breakpoints)):
        a = mp.convert(operator.diffusion[int(start / length * piece_counts[0])])
        excess = mp.convert(operator.potential[int(start / length * piece_counts[1])]) - eigenvalue
        span = mp.convert(end - start)
        phase = mp.sqrt(-excess / a) * mp.convert(end - start)
        cosine = mp.re(mp.cos(phase))
        sine = mp.re(mp.sinc(phase)) * span
        jump = mp.convert(sum((strength for x, strength in operator.deltas if x == end), Fraction(0)))
        matrices += [mp.matrix([[cosine, sine / a], [excess * sine, cosine]]), mp.matrix([[1, 0], [jump, 1]])]
    return matrices


def _compute_singular_transfer(strength: Fraction, eigenvalue: Real, distance: Fraction) -> Real:
    """Return the transfer matrix of u'' = (c r^(-1/2) - eigenvalue) u over [0, distance], by series in sqrt(r)."""
    mp = get_context(100)
    r = mp.convert(distance)
    potential_factor = mp.convert(strength) * r**1.5
    eigenvalue_factor = eigenvalue * r * r
    columns = []
    for start in ([1, 0, 0], [0, 0, 1]):
        terms = [mp.zero, *(r ** (mp.mpf(n) / 2) * value for n, value in enumerate(start))]
        for n in range(3, 120):
            terms.append((potential_factor * terms[-3] - eigenvalue_factor * terms[-4]) * 4 / (n * (n - 2)))
        columns.append([mp.fsum(terms), mp.fdot(range(-1, 120), terms) / (2 * r)])
    return mp.matrix(columns).T
