"""How close a restoration is to a truth, and how steady and sharp it is without one."""

from turbulence.evaluation.case import Case
from turbulence.evaluation.comparison import compare, evaluate
from turbulence.evaluation.fidelity import align, psnr, sharpness, ssim
from turbulence.evaluation.scoring import Scores
from turbulence.evaluation.table import Comparison

__all__ = ["Case", "Comparison", "Scores", "align", "compare", "evaluate", "psnr", "sharpness", "ssim"]
