"""The frames, made ready: the sensor's faults, overlays, bad frames, exposure, shots and frame selection."""
