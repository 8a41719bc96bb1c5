"""Where weights live, and how arrays get there and back."""

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.errors import InputError

# Weights or optimiser state, by name, on their device.
Tensors = dict[str, Tensor]

_CACHE_LINE = 16  # numbers


def require_device(device: str, needed_bytes: int) -> None:
    if device == "cpu":
        return
    if not torch.cuda.is_available():
        cause = (
            "this machine shows no GPU"
            if torch.backends.cuda.is_built()
            else f"this build of PyTorch ({torch.__version__}) cannot use a GPU"
        )
        raise InputError(f"device is 'cuda', but {cause}. Set device=cpu.")
    if needed_bytes > (free := torch.cuda.mem_get_info()[0]):
        raise InputError(
            f"This run needs about {needed_bytes / 2**30:,.1f} GiB on the GPU, and "
            f"{free / 2**30:,.1f} GiB is free. Use fewer agents or a smaller learning.hidden."
        )


def zero_rows(rows: int, least_width: int, device: torch.device) -> Tensor:
    """Each row starts on a cache line. On the CPU the memory is NumPy's, which asks for huge
    pages and takes none until it is written."""
    width = least_width + -least_width % _CACHE_LINE
    if device.type != "cpu":
        return torch.zeros(rows, width, device=device)
    room = np.zeros(rows * width + _CACHE_LINE, np.float32)
    first = -(room.ctypes.data // room.itemsize) % _CACHE_LINE
    return torch.from_numpy(room[first : first + rows * width].reshape(rows, width))


def on_host(tensor: Tensor) -> np.ndarray:
    """The tensor's own memory if it is on the CPU, and a copy otherwise."""
    return tensor.numpy(force=True)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.to(device)


def write(target: Tensor, source: Tensor | np.ndarray) -> None:
    """`source` may be read-only, as Ray's arrays are."""
    if target.is_cpu:  # NumPy, because torch would wake its other threads
        target.numpy()[...] = on_host(source) if isinstance(source, Tensor) else source
    else:
        target.copy_(source if isinstance(source, Tensor) else torch.tensor(source))
