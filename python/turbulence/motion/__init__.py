"""How the picture moves between frames: registration, optical flow, tracks and the camera."""
