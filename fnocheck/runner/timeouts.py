"""The timeouts of the jobs in worker processes."""

from ..properties.options import Profile

CLAIM_TIMEOUT_SECONDS: dict[Profile, float] = {"quick": 900, "ci": 1800, "deep": 3600}
"""The timeout of one claim, over all its cases."""

CALL_TIMEOUT_SECONDS: dict[Profile, float] = {"quick": 30, "ci": 300, "deep": 300}
"""The timeout of one call of a subject that is not built in. In `ci` and `deep`, a call may compile a layer."""

CLAIM_TIMEOUT_FACTOR = 30
"""If the user sets the timeout of a call, that of a claim is at least this multiple of it."""

IMPORT_TIMEOUT_FACTOR = 4
"""The timeout of a subject's import, as a multiple of that of a call."""

COMPILE_TIMEOUT_FACTOR = 4
"""The timeout of a call that may compile a model, as a multiple of that of another call."""

EXAMPLE_TIMEOUT_FACTOR = 50
"""The default timeout of a model's call is at least this multiple of the duration of its example."""

MATRIX_TIMEOUT_FACTOR = 4
"""The timeout of one claim on all its mutants, as a multiple of `CLAIM_TIMEOUT_SECONDS`."""

TIMEOUT_FACTOR_AFTER_HANG = 1 / 6
"""After one call has timed out the run cannot pass, so the timeouts of later calls are multiplied by this factor."""

WORKER_START_TIMEOUT_SECONDS = 300
"""The time that a worker may take to start, in addition to the timeout of its job."""


def get_claim_timeout(profile: Profile, call_timeout: float | None) -> float:
    """Return the timeout of one claim. `call_timeout` is that of one call, if the user specified it."""
    return max(CLAIM_TIMEOUT_SECONDS[profile], CLAIM_TIMEOUT_FACTOR * (call_timeout or 0))
