"""Faulty and correct ports of a model, for the claims of `fnocheck compare`."""

from .subject_mutant import SubjectMutant, create_mutants

MUTANTS = create_mutants(
    "model",
    "fno_port",
    (
        "port_wrong_mode",
        "The port negates the weights of one mode of a weak spectral path.",
        "    port = Port(model)\n",
        "    port = Port(model)\n    port.layers[1].kernel.data[4, 2] *= -1\n",
        "same_example same_input_gradient",
    ),
    (
        "port_dropped_conjugate",
        "The inverse transform of one axis lacks its conjugate.",
        "rows.conj()",
        "rows",
        "same_example",
    ),
    (
        "port_tanh_gelu",
        "The port uses the tanh approximation of GELU.",
        "self.convolve(x))",
        "self.convolve(x), approximate='tanh')",
        "same_amplitudes same_input_gradient",
    ),
    (
        "port_even_period",
        "The port rounds an odd period down.",
        "torch.arange(fno.MODE_COUNT), width)",
        "torch.arange(fno.MODE_COUNT) * width / (width // 2 * 2), width)",
        "same_grids",
    ),
    (
        "port_square_grid",
        "The port normalises as if the grid were square.",
        "(height * width)",
        "height**2",
        "same_grids",
    ),
    (
        "port_squeezed_batch",
        "The port squeezes away a batch of one sample, and then crashes.",
        "self.encoder(field).movedim",
        "self.encoder(field).squeeze().movedim",
        "same_batches",
    ),
    (
        "port_clamped_input",
        "The port clamps its input, outside the range of the example.",
        "self.encoder(field)",
        "self.encoder(field.clamp(-8, 8))",
        "same_amplitudes",
    ),
    (
        "port_detached_input",
        "The port detaches the input of its spectral path.",
        "self.convolve(x))",
        "self.convolve(x.detach()))",
        "same_input_gradient same_parameter_gradient",
    ),
    (
        "port_detached_weight",
        "The port detaches its spectral weights.",
        "view_as_complex(self.kernel)",
        "view_as_complex(self.kernel.detach())",
        "same_parameter_gradient",
    ),
)

CONTROLS = (
    SubjectMutant("control.matrix_port", "A port with DFT matrices, channels last and real parameters.", "fno_port"),
)
