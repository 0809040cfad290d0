"""Trains and exports a model of 32×32 colour images, read from a folder.

    python benchmarks/colour.py

The images are random crops of the two photographs that come with scikit-learn. Crops overlap, so
the test rows are not independent: this shows that the size works, not how well it generalises.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scale import watch
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=16_000)
    parser.add_argument("--steps", type=int, default=240)
    args = parser.parse_args()
    crops = np.concatenate(
        [
            extract_patches_2d(photo, (32, 32), max_patches=args.images // 2, random_state=0)
            for photo in load_sample_images().images
        ]
    )
    with tempfile.TemporaryDirectory() as temporary:
        data, model = Path(temporary, "crops"), Path(temporary, "model")
        data.mkdir()
        for i, crop in enumerate(crops):
            Image.fromarray(crop).save(data / f"{i}.png")
        start = time.monotonic()
        flags = f"--data={data}", f"--output={model}", f"--steps={args.steps}", "--components=2"
        run = watch("training.train", *flags)
        print("".join(run.lines), end="")
        print(f"Training took {time.monotonic() - start:.0f} s and {run.megabytes:,.0f} MB.")


if __name__ == "__main__":
    main()
