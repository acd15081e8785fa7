"""Faults in the forcing and in the dealiasing of a time stepper, and correct rules as controls."""

from .subject_mutant import SubjectMutant, create_mutants

MUTANTS = (
    *create_mutants(
        "stepper",
        "staged:Forced",
        ("stage_times_frozen", "each stage evaluates F at the step's start", "F(time, u)", "F(t, u)", "forcing_order"),
        ("stage_time_wrong", "the last stage is at the step's end", "t + h / 2", "t + h", "forcing_order"),
        ("clock_stopped", "the time of every step starts at 0", "t = index * h", "t = 0", "forcing"),
    ),
    *create_mutants(
        "stepper",
        "staged:Masked",
        (
            "mask_corners_only",
            "the 2/3 mask removes a mode only if every axis exceeds the cutoff",
            "np.any(is_high",
            "np.all(is_high",
            "dealiasing retained_fraction",
        ),
        ("mask_includes_third", "the mask retains the frequency N/3", ">= side for", "> side for", "dealiasing"),
        ("mask_one_sided", "the mask retains all negative frequencies", "3 * np.abs(k)", "3 * k", "dealiasing"),
        (
            "mask_too_narrow",
            "the mask retains half of the modes",
            "3 * np.abs(k)",
            "4 * np.abs(k)",
            "retained_fraction",
        ),
    ),
    *create_mutants(
        "stepper",
        "staged:Padded",
        ("padding_too_small", "the padded grid has 5/4 of the points", "3 * side // 2", "5 * side // 4", "dealiasing"),
    ),
)

CONTROLS = (
    SubjectMutant("control.forced_rk3", "an explicit rule of order 3 with a forcing F(t, u)", "staged:Forced"),
    SubjectMutant("control.two_thirds_mask", "the 2/3 rule on the output of F", "staged:Masked"),
    SubjectMutant("control.zero_padding", "the 3/2 rule", "staged:Padded"),
)
