"""The stage that trains the network which reads the blur from one picture."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from training.blurred_pictures import STEP, blurred_pictures, draw_mtf
from training.runs import Example, Run, pick
from training.subjects import draw_subject
from turbulence.deblur.picture_estimator import FREQUENCIES, MTF_FLOOR, PictureEstimator
from turbulence.optics.psf import interpolate

SCENES, STEPS, BATCH = 5000, 24_000, 32
_SCENE_SIDE, _MTFS_A_SCENE = 160, 3


def draw_example(random: np.random.Generator) -> Example:
    scene = draw_subject(random, _SCENE_SIDE) @ random.dirichlet([4, 4, 4])
    mtfs = torch.stack([draw_mtf(random) for _ in range(_MTFS_A_SCENE)])
    return {"scene": torch.from_numpy(scene).half(), "mtfs": mtfs}


def train(run: Run) -> PictureEstimator:
    examples = run.examples("scenes", draw_example, SCENES)
    mtfs, model = torch.cat([example["mtfs"] for example in examples]), PictureEstimator().to(run.device)

    def loss() -> Tensor:
        scenes = [example["scene"] for example in pick(examples, BATCH)]
        drawn = blurred_pictures(scenes, mtfs[torch.randint(len(mtfs), (BATCH,))])
        pictures, mtf, encoded = (part.to(run.device) for part in drawn)
        with run.autocast():
            curve, log_error, odds = model(pictures)
        wanted = (interpolate(mtf, mtf.new_tensor(FREQUENCIES) / STEP).clamp(min=0) + MTF_FLOOR).log()
        error = (curve - wanted).abs()
        spread = (error.detach() + 0.02) / log_error.exp() + log_error  # of a Laplace distribution
        return error.mean() + 0.05 * spread.mean() + 0.1 * F.binary_cross_entropy_with_logits(odds, encoded.float())

    run.optimise("picture estimator", model, loss, STEPS, (3e-3, 3e-3), decay=0.05)
    return model
