"""Time and peak memory of scoring 1080p video: `python benchmarks/evaluation.py FRAMES [truth|input]`."""

import resource
import sys
import time

import cv2
import numpy as np
import skimage.data

from turbulence.evaluation import evaluate

if __name__ == "__main__":
    count, reference = int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "truth"
    scene = cv2.resize(skimage.data.astronaut(), (1920 + count, 1080), interpolation=cv2.INTER_CUBIC)
    scene = cv2.add(scene, np.random.default_rng(0).integers(0, 16, scene.shape, np.uint8))
    pans = ([picture[:, t : t + 1920] for t in range(count)] for picture in (scene, cv2.blur(scene, (3, 3))))
    start = time.process_time()
    evaluate(next(pans), **{reference: next(pans)})
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{count} frames against the {reference}: {seconds / count:.2f} CPU seconds a frame, {peak:.2f} GiB")
