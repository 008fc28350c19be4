"""How close a picture is to a known truth."""

from turbulence.evaluation.fidelity import align, psnr, ssim

__all__ = ["align", "psnr", "ssim"]
