"""Selects the device of a run. torch is imported only if the choice depends on the available CUDA devices."""

from dataclasses import replace

from ..properties.options import Options, validate_device_name


def choose_device(requested_device: str | None, subject: object = None) -> str:
    """Return `requested_device`, or by default "cuda" if it is available and otherwise "cpu".

    A `subject` without the method `configured` stays on the device that it declares.

    Raises:
        ValueError: if `requested_device` is not a device name, does not exist, or cannot be used by `subject`.
    """
    validate_device_name(requested_device)
    if subject is not None and not _is_configurable(subject):
        declared_device = str(getattr(subject, "device", "cpu"))
        if requested_device and requested_device.partition(":")[0] != declared_device.partition(":")[0]:
            raise ValueError(
                f"the device {requested_device} was requested, but the subject is on {declared_device} and has no "
                "method `configured`"
            )
        return declared_device
    if requested_device == "cpu":
        return requested_device
    import torch

    if requested_device is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    device_count = torch.cuda.device_count()
    if int(requested_device.partition(":")[2] or 0) >= device_count:
        raise ValueError(f"the device {requested_device} was requested, but torch finds {device_count} CUDA devices")
    return requested_device


def assign_built_in_devices(options: Options, requested_device: str | None) -> Options:
    """Return `options` with the devices of a run on the built-in models.

    Without `requested_device`, only the claims that require CUDA use it. The cases of the others are so small that
    kernel launches and transfers take longer than their computation on the CPU.
    """
    device = choose_device(requested_device)
    if requested_device is None and device != "cpu":
        return replace(options, device="cpu", cuda_device=device)
    return replace(options, device=device)


def _is_configurable(subject: object) -> bool:
    from ..properties.engine.interface import has_capability  # It imports Hypothesis, which most commands do not need.

    return has_capability(subject, "configured")
