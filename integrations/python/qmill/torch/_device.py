import torch

from qmill._device import Device, shared_device


def device_for_torch(device: Device | str, threads: int = 0) -> Device:
    """Unless told otherwise, the CPU gets as many threads as PyTorch uses."""
    if isinstance(device, Device):
        return device
    return shared_device(device, threads or (torch.get_num_threads() if device == "cpu" else 0), 0)
