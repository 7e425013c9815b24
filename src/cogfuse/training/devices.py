"""Where networks run, and at what precision."""

import torch
from accelerate import PartialState


def inference_device() -> torch.device:
    device: torch.device = PartialState().device
    return device


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Only where the hardware has it: emulated bf16 is many times slower than fp32."""
    if device.type == "cuda":
        return precision != "fp32" and torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "bf16" and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
