"""The picture models that compare.py tries, on two photographs that come with scikit-learn and on parts of them."""

from pathlib import Path
from typing import Any

import numpy as np
import sklearn.datasets
import timm
import torch
import transformers
from PIL import Image
from references import Array, Reference, from_pretrained

PHOTOGRAPHS = sorted((Path(sklearn.datasets.__file__).parent / "images").glob("*.jpg"))


class PictureModel(Reference):
    pictures: list[Image.Image]

    def write_data(self, folder: Path) -> str:
        (folder / "pictures").mkdir()
        for number, path in enumerate(PHOTOGRAPHS):
            (folder / f"pictures/{number}.jpg").write_bytes(path.read_bytes())
        # One that stands and shrinks, and one that grows.
        Image.open(PHOTOGRAPHS[0]).crop((100, 0, 377, 427)).save(folder / "pictures/tall.png")
        Image.open(PHOTOGRAPHS[1]).crop((200, 150, 401, 301)).save(folder / "pictures/tiny.jpg")
        self.pictures = [Image.open(path) for path in sorted((folder / "pictures").iterdir())]
        return "pictures"


class ComparedByLogarithms(PictureModel):
    """Most of a thousand probabilities are under the tolerance themselves. Their logarithms differ as the logits do."""

    def difference(self, found: Array, wanted: Array) -> float:
        return super().difference(np.log(found), np.log(wanted))


class ResNet(ComparedByLogarithms):
    """Its gradients are compared in float64. In float32, rounding moves a few of its millions of ReLUs across zero, and
    PyTorch's own gradients then differ from its float64 ones by more than the tolerance."""

    mean: Any
    deviation: Any
    wide_inputs: Any = None

    def go_to_float64(self, pixels: Array) -> Array:
        """Gives the pixels to step on: a ninth of them, since lamina's float64 kernels are slow."""
        pixels = pixels[:, ::3, ::3]
        self.wide_inputs = torch.from_numpy((pixels.astype("f8") / 255 - self.mean) / self.deviation).permute(
            0, 3, 1, 2
        )
        self.module.double()
        return pixels

    def loss(self, targets: Any) -> Any:
        result = self.module(self.wide_inputs)
        return torch.nn.functional.mse_loss(getattr(result, "logits", result).softmax(-1), targets.double())


class PictureEncoder(PictureModel):
    auto_class: Any = transformers.AutoModel

    def __init__(self, folder: Path, is_strict: bool = False) -> None:
        self.module = from_pretrained(self.auto_class, folder, is_strict)
        # The other backend, torchvision, differs from Pillow by a level in some pixels.
        self.processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")

    def result(self) -> Any:
        return self.module(**self.processor(self.pictures, return_tensors="pt"))

    def outputs(self) -> Any:
        return self.result().last_hidden_state[:, 0]


class PictureClassifier(PictureEncoder, ComparedByLogarithms):
    auto_class = transformers.AutoModelForImageClassification

    def outputs(self) -> Any:
        return self.result().logits.softmax(-1)


class ResNetClassifier(ResNet, PictureClassifier):
    def __init__(self, folder: Path, is_strict: bool = False) -> None:
        PictureClassifier.__init__(self, folder, is_strict)
        self.mean, self.deviation = self.processor.image_mean, self.processor.image_std


class TimmClassifier(ResNet):
    def __init__(self, folder: Path, is_strict: bool = False) -> None:
        self.module = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        settings = timm.data.resolve_model_data_config(self.module)
        self.transform = timm.data.create_transform(**settings)
        self.mean, self.deviation = settings["mean"], settings["std"]

    def outputs(self) -> Any:
        return self.module(torch.stack([self.transform(picture) for picture in self.pictures])).softmax(-1)


PICTURE_MODELS: dict[str, type[Reference]] = {
    "microsoft/resnet-50": ResNetClassifier,
    "timm/resnet18.a1_in1k": TimmClassifier,
    "timm/resnet50.a1_in1k": TimmClassifier,
    "google/vit-base-patch16-224": PictureClassifier,
    "facebook/dinov2-small": PictureEncoder,
    "facebook/dinov2-with-registers-small": PictureEncoder,
}
