"""What the stages of one restoration share besides their data."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from turbulence.progress import Tally
from turbulence.settings import Settings
from turbulence.tiling.work import Work


@dataclass(frozen=True)
class Run:
    settings: Settings
    device: torch.device
    work: Work
    tally: Tally
    costs: Mapping[str, float]
    """The expected seconds of each of the driver's stages."""

    def begin(self, stage: str, steps: Mapping[str, float]) -> None:
        """Give a stage its share of the progress. `steps` are the costs of its parts, by the names that users see."""
        if steps:
            self.tally.begin(next(iter(steps)), self.costs[stage] / sum(self.costs.values()), sum(steps.values()))
