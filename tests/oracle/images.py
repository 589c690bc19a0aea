"""Runs an expression that makes an image through dllint and through the real libraries, and compares."""

import os
import random
import warnings

import pytest
from belief import believe

from dllint.domains.arrays import Array

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
torch, np, Image = map(pytest.importorskip, ["torch", "numpy", "PIL.Image"])
pytest.importorskip("torchvision")

COLOUR = (200, 120, 40)
PIL = 'Image.open(PATH).convert("RGB").resize((32, 24))'
SOURCES = {
    "pil": PIL,
    "numpy": f"np.array({PIL})",
    "bytes": f"T.PILToTensor()({PIL})",
    "floats": f"T.ToTensor()({PIL})",
}
_IMPORTS = {
    "A.": ("albumentations", "import albumentations as A"),
    "M.": ("monai", "from monai import transforms as M"),
    "Orientation": ("nibabel", ""),
    "timm.": ("timm", "import timm.data"),
    "cv2.": ("cv2", "import cv2"),
    "torchvision.": ("torchvision", "import torchvision"),
    "": (
        "torchvision",
        "import random, torch\nimport numpy as np\nfrom PIL import Image, ImageOps\n"
        "from torchvision import transforms as T\nfrom torchvision.transforms import v2, functional as F",
    ),
}
# dllint takes MONAI's dict for the image in it.
_PROGRAM = """{imports}
PATH = "a.png"
def keyed(step, image):
    return step(image)
class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 1
    def __getitem__(self, index):
        return {expression}, 0
val_loader = torch.utils.data.DataLoader(Images())
print({expression})
"""


def write_files(folder):
    Image.new("RGB", (32, 24), COLOUR).save(folder / "flat.png")
    rough = np.random.default_rng(0).integers(20, 230, (24, 32, 3), dtype="uint8")
    Image.fromarray(rough).save(folder / "rough.png")
    return folder


def _keyed(step, image):
    return step({"image": image, "label": (image[:1] > image.mean()) * 1})["image"]


class Trial:
    def __init__(self, expression, folder):
        self.expression, self.folder = expression, folder
        needed = [entry for word, entry in _IMPORTS.items() if word in expression]
        for package, _ in needed:
            pytest.importorskip(package)
        imports = "\n".join(line for _, line in needed)
        belief = believe(_PROGRAM.format(imports=imports, expression=expression))
        codes = {code for code, _ in belief.diagnostics}
        self.is_said_to_raise, self.is_said_to_vary = "LDR305" in codes, "LDR303" in codes
        self.traits = next((value.traits for value in belief.printed if isinstance(value, Array)), None)
        self._names = {"keyed": _keyed}
        exec(imports, self._names)
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)

    def run(self, file="rough.png"):
        with warnings.catch_warnings(action="ignore"):
            return eval(self.expression, {**self._names, "PATH": str(self.folder / file)})

    def raises(self, tries):
        try:
            for _ in range(tries):
                self.run()
        except Exception:
            return True
        return False

    def varies(self, tries):
        # Resampling in place leaves rounding errors.
        first = np.asarray(self.run())
        others = (np.asarray(self.run()) for _ in range(tries))
        return any(first.shape != other.shape or not np.allclose(first, other, atol=1e-4) for other in others)

    def check_result(self, keeps_colour):
        """Whatever dllint states of the result holds."""
        if self.traits is None:
            return
        real, traits, image_format = self.run("flat.png"), self.traits, self.traits.image_format
        kind = "tensor" if torch.is_tensor(real) else "pil" if isinstance(real, Image.Image) else "numpy"
        values = np.asarray(real)
        assert traits.kind in (None, kind)
        assert traits.dtype in (None, values.dtype.name)
        if image_format is None:
            return
        planes = (
            values
            if kind == "tensor" or "M." in self.expression
            else np.atleast_3d(values).transpose(2, 0, 1)
        )
        assert image_format.channels in (None, len(planes))
        assert image_format.size in (None, planes.shape[1:], (min(planes.shape[1:]),))
        if image_format.levels is None:
            return
        gains, biases = image_format.levels
        sources = [
            (plane - biases[i % len(biases)]) / gains[i % len(gains)] for i, plane in enumerate(planes)
        ]
        if not keeps_colour:
            assert np.min(sources) > -150 and np.max(sources) < 400
            assert np.max(sources) > 1.5 or np.max(sources) == 0
            return
        wanted = {"RGB": COLOUR, "BGR": COLOUR[::-1]}.get(image_format.order)
        for channel, source in enumerate(sources[:3]):
            low, high = (wanted[channel],) * 2 if wanted else (min(COLOUR), max(COLOUR))
            assert ((low - 2 <= source) & (source <= high + 2)).any()
