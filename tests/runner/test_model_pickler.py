"""Modules whose classes are local keep their behaviour in another process."""

import equinox
import flax.linen
import jax
import torch

from fnocheck.runner.model_pickler import pickle_model


def test_equinox_flax_and_parametrized_modules_load_in_another_process(run_python, tmp_path):
    class Scale(equinox.Module):
        weight: jax.Array
        power: int = equinox.field(static=True)

    class Network(flax.linen.Module):
        def setup(self):
            self.dense = flax.linen.Dense(1, use_bias=False)

        def __call__(self, x):
            return self.dense(x)

    x = jax.numpy.ones(1)
    network = Network().bind({"params": {"dense": {"kernel": jax.numpy.full((1, 1), 3.0)}}})
    network(x)  # binds the child module, which then has a weak reference to its parent
    linear = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1, 1))
    (tmp_path / "models.pkl").write_bytes(pickle_model((Scale(x, 2), network, linear, x)))
    code = (
        "import pickle, jax; scale, network, linear, x = pickle.load(open('models.pkl', 'rb'))\n"
        "print(len(jax.tree.leaves(scale)), scale.power, network(x).item(), linear.weight.item())"
    )
    assert run_python(code, tmp_path).stdout.splitlines()[-1] == f"1 2 3.0 {linear.weight.item()}"
