"""What the whole scene shares: which frames to use, their range of tones, and the blur."""
