"""Says why a GPU cannot be used, and what the user can do about it."""

from __future__ import annotations

import importlib.util
import shutil

import torch

_OLDEST_WARP_CARD = (7, 5)  # the compute capability of Turing


def torch_problem() -> str | None:
    """Return why torch has no CUDA GPU to use, or None if it has one."""
    if torch.cuda.is_available():
        return None
    if not shutil.which("nvidia-smi"):
        return "torch finds no CUDA GPU"
    if not torch.version.cuda:
        return "there is an NVIDIA driver, but torch is a CPU-only build. Install a CUDA build"
    return (
        f"torch, built for CUDA {torch.version.cuda}, finds no GPU that it can use. Check "
        "CUDA_VISIBLE_DEVICES, and that `nvidia-smi` shows that CUDA version or a later one. If "
        "not, install a newer driver, or a torch that is built for yours"
    )


def warp_problem(device: torch.device) -> str | None:
    """Return why MuJoCo Warp cannot run on a GPU that torch can use, or None if it can."""
    if importlib.util.find_spec("mujoco_warp") is None:
        return "there is a GPU, but the [gpu] extra is not installed: pip install mujoco-warp"
    if torch.cuda.get_device_capability(device) < _OLDEST_WARP_CARD:
        return "the GPU is too old for Warp, which needs a Turing card (T4, RTX 20) or a later one"
    import warp

    warp.config.log_level = warp.LOG_WARNING
    if not warp.is_cuda_available():
        return (
            "Warp cannot start on this driver. Install NVIDIA's driver 580 or later, or the +cu12 "
            "wheel from Warp's GitHub releases"
        )
    return None
