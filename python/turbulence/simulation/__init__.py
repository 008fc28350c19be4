"""Clean pictures -> turbulent frames."""

from turbulence.simulation.air import Air
from turbulence.simulation.augmentation import Draw, RandomTurbulence
from turbulence.simulation.camera import Camera
from turbulence.simulation.settings import SimulationSettings
from turbulence.simulation.simulator import Simulation, simulate, simulate_stream

__all__ = [
    "Air",
    "Camera",
    "Draw",
    "RandomTurbulence",
    "Simulation",
    "SimulationSettings",
    "simulate",
    "simulate_stream",
]
