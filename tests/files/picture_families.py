"""Pretrained picture models: their preprocessing against Pillow, and their outputs against NumPy."""

import json
from typing import Any

import numpy as np
from data_harness import CLASSIFIER, DataTest, dense
from picture_checkpoints import (
    BIT,
    CONVNEXT,
    DEVIATION,
    DINOV2,
    MEAN,
    RESNET,
    STRETCH,
    VIT,
    Dinov2,
    Network,
    ResNet,
    TimmResNet,
    ViT,
    timm,
    with_head,
)
from PIL import Image, ImageOps
from published import Array
from tiny_encoders import read_safetensors

from harness import Json, main

# As width and height. Their margins around a crop are odd and even, and they grow and shrink.
SHAPES = [(50, 37), (41, 90), (20, 23), (28, 28), (131, 64), (33, 35), (3, 400), (300, 2)]


def resized(picture: Image.Image, width: int, height: int, resample: int) -> Image.Image:
    """Pillow 13 shrinks the height first if that saves much. Older ones do so only when told."""
    if picture.height - height > max(0, 2 * (picture.width - width)):
        picture = picture.resize((picture.width, height), resample)
    return picture.resize((width, height), resample)


def cropped(picture: Image.Image, edge: int, side: int, resample: int = 3, rounds: bool = False) -> Array:
    width, height = (int(edge * length / min(picture.size)) for length in picture.size)
    left, top = (round((length - side) / 2) if rounds else (length - side) // 2 for length in (width, height))
    return np.array(resized(picture, width, height, resample).crop((left, top, left + side, top + side)))


def scaled(pixels: Array) -> Array:
    return (pixels.astype("f8") / 255 - MEAN) / DEVIATION


class PictureTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.checkpoints = 0
        random = np.random.default_rng(1)
        self.pictures = [Image.fromarray(random.integers(0, 256, (h, w, 3), "u1")) for w, h in SHAPES]
        for number, picture in enumerate(self.pictures):
            picture.save(self.folder / self.save(f"photos/{'ab'[number // 4]}/{number}.png", ""))

    def checkpoint(self, network: Network, processor: Json = None, channels: int = 3) -> str:
        self.checkpoints += 1
        network(np.zeros((1, 28, 28, channels)))
        network.save(self.folder / f"hub{self.checkpoints}", processor)
        return f"hub{self.checkpoints}"

    def result(self, command: str, model: str, source: str = "photos") -> Array:
        self.warnings = self.lamina(command, model, "--x", source, "--output", "result.npy").stderr
        return np.load(self.folder / "result.npy")

    def variant(self, model: str, **options: Any) -> str:
        self.lamina(
            "convert", self.save("v.yaml", json.dumps({"model": {"file": model, **options}})), "v.keras", "--force"
        )
        return "v.keras"

    def json_in(self, name: str) -> Json:
        return json.loads((self.folder / name).read_text())

    def check_close(self, found: Array, wanted: Array) -> None:
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


class Preprocessing(PictureTest):
    def check_pixels(self, model: str, wanted: list[Array], source: str = "photos") -> None:
        np.testing.assert_array_equal(self.result("encode", model, source), np.stack(wanted))

    def test_each_processor_gives_pillows_bytes(self) -> None:
        deit = {"image_processor_type": "DeiTImageProcessorFast", "size": {"height": 31, "width": 36}, "crop_size": 28}
        cases = [
            (CONVNEXT, [cropped(picture, 32, 28) for picture in self.pictures]),
            (BIT, [cropped(picture, 33, 28) for picture in self.pictures]),
            ({**BIT, "size": 25, "resample": 1}, [cropped(picture, 25, 28, 1) for picture in self.pictures]),
            ({"image_processor_type": "ViTImageProcessor", **STRETCH}, [resized(p, 28, 28, 2) for p in self.pictures]),
            (deit, [resized(picture, 36, 31, 3).crop((4, 1, 32, 29)) for picture in self.pictures]),
            ({**CONVNEXT, "size": 384}, [resized(picture, 384, 384, 3) for picture in self.pictures]),
        ]
        for processor, wanted in cases:
            with self.subTest(processor):
                self.check_pixels(self.checkpoint(ResNet(RESNET), processor), [np.array(each) for each in wanted])

    def test_timm_rounds_its_crop_as_torchvision_does(self) -> None:
        model = self.checkpoint(TimmResNet(timm("resnet18", interpolation="bilinear", crop_pct=0.9)))
        self.check_pixels(model, [cropped(picture, 31, 28, 2, rounds=True) for picture in self.pictures])
        model = self.checkpoint(TimmResNet(timm("resnet18", crop_mode="squash", crop_pct=0.9)))
        self.check_pixels(model, [np.array(resized(picture, 31, 31, 3))[2:30, 2:30] for picture in self.pictures])

    def test_a_picture_is_taken_as_it_is_shown(self) -> None:
        picture, shown = self.pictures[0], []
        (self.folder / "odd").mkdir()
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x112] = orientation
            picture.save(self.folder / f"odd/{orientation}.jpg", exif=exif)
            with Image.open(self.folder / f"odd/{orientation}.jpg") as stored:
                shown.append(ImageOps.exif_transpose(stored))
        gray = picture.convert("L")
        gray.save(self.folder / "odd/gray.png")
        Image.fromarray(np.array(gray).astype("u2") * 257).save(self.folder / "odd/gray_deep.png")
        mask = gray.point(lambda level: 255 * (level > 128))
        Image.merge("RGBA", [*picture.split(), mask]).save(self.folder / "odd/transparent.png")
        shown += [gray.convert("RGB")] * 2 + [Image.composite(picture, Image.new("RGB", picture.size, "white"), mask)]
        self.check_pixels(self.checkpoint(ResNet(RESNET), BIT), [cropped(each, 33, 28) for each in shown], "odd")

    def test_a_gray_model_trains_on_gray_pictures(self) -> None:
        for path in self.folder.glob("photos/*/*"):
            Image.open(path).convert("L").save(path)
        base = self.checkpoint(ResNet({**RESNET, "num_channels": 1}), {"size": 28}, channels=1)
        model = self.train({"images": "photos"}, [{"Model": {"file": base}}, dense(2, "softmax")], CLASSIFIER)
        self.check_pixels(model, [cropped(picture.convert("L"), 32, 28)[..., None] for picture in self.pictures])

    def test_a_folder_without_a_processor_is_refused(self) -> None:
        for network in (ViT(VIT), ResNet(RESNET), Dinov2(DINOV2)):
            self.refuses(["summary", self.checkpoint(network)], "no preprocessor_config.json", "save_pretrained")

    def test_what_is_not_supported_is_refused_by_name(self) -> None:
        cases = [
            ({"image_processor_type": "DetrImageProcessor"}, "DetrImageProcessor"),
            ({**BIT, "resample": 0}, "'resample'"),
            ({**BIT, "do_center_crop": False}, "'do_center_crop'"),
            ({**BIT, "do_resize": False}, "'do_resize'"),
            ({**BIT, "size": {"shortest_edge": 30, "longest_edge": 50}}, "longest_edge"),
            ({**BIT, "crop_size": 10**6}, "'crop_size'"),
            ({**BIT, "image_std": [1, 0, 1]}, "'image_std'"),
            ({**BIT, "image_mean": [1, 2]}, "'image_mean'"),
            ({**CONVNEXT, "crop_pct": 0}, "'crop_pct'"),
        ]
        for processor, cause in cases:
            self.refuses(["summary", self.checkpoint(ResNet(RESNET), processor)], "preprocessor_config.json", cause)
        for config, cause in [
            (timm("seresnet50"), "seresnet50"),
            (timm("resnet50_gn"), "resnet50_gn"),
            (timm("resnet18", crop_mode="border"), "'crop_mode'"),
            (timm("resnet18", interpolation="nearest"), "nearest"),
            ({**timm("resnet18"), "global_pool": "max"}, "'global_pool'"),
        ]:
            self.refuses(["summary", self.checkpoint(TimmResNet(config))], "config.json", cause)


class Families(PictureTest):
    def check_family(self, network: Network, processor: Json = None) -> None:
        model = self.checkpoint(network, processor)
        wanted = network(scaled(self.result("encode", model)))
        self.check_close(self.result("predict", model), wanted.get("head", wanted["features"]))
        for output in ("features", "tokens"):
            self.check_close(self.result("predict", self.variant(model, output=output)), wanted[output])

    def test_resnet(self) -> None:
        switches = {"downsample_in_first_stage": True, "downsample_in_bottleneck": True, "hidden_act": "gelu"}
        for config in (with_head(RESNET), {**RESNET, "layer_type": "basic"}, {**RESNET, **switches}):
            with self.subTest(config):
                self.check_family(ResNet(config), CONVNEXT)

    def test_timm(self) -> None:
        self.check_family(TimmResNet(timm("resnet18")))
        self.check_family(TimmResNet({**timm("resnet10t"), "num_classes": 0}, stem=(24, 32)))
        self.check_family(TimmResNet(timm("resnet50d"), inner=1, stem=(32, 32)))
        self.check_family(TimmResNet(timm("wide_resnet50_2"), inner=2))
        self.check_family(TimmResNet(timm("resnext50_32x4d", (16, 32, 16, 16)), inner=2, groups=32))

    def test_vit(self) -> None:
        self.check_family(ViT(with_head(VIT)), STRETCH)
        self.check_family(ViT({**VIT, "qkv_bias": False}), STRETCH)

    def test_dinov2(self) -> None:
        registers = {"model_type": "dinov2_with_registers", "num_register_tokens": 2}
        self.check_family(Dinov2(with_head(DINOV2)), BIT)
        self.check_family(Dinov2({**DINOV2, "use_swiglu_ffn": True, "image_size": 21, "drop_path_rate": 0.1}), BIT)
        self.check_family(Dinov2(with_head({**DINOV2, **registers, "qkv_bias": False})), BIT)

    def test_labels_are_the_checkpoints_or_else_numbers(self) -> None:
        named = {**timm("resnet18"), "label_names": ["x", "y", "z"]}
        for network, names in [
            (ResNet(with_head(RESNET)), ["crane", "hen", "crane"]),
            (TimmResNet(named), "xyz"),
            (TimmResNet(timm("resnet18")), "012"),
        ]:
            model = self.checkpoint(network, CONVNEXT)
            classes = self.result("predict", model).argmax(1)
            self.assertEqual(
                [row[1] for row in self.predictions(model, "photos", "--labels")[1:]], [names[i] for i in classes]
            )
        for old, new in ("a0", "b2"):
            (self.folder / "photos" / old).rename(self.folder / "photos" / new)
        self.assertEqual(self.scores(model, "photos")["accuracy"], np.mean(classes == [0] * 4 + [2] * 4))


class FineTuning(PictureTest):
    def tuned(self, base: str, front: Json = (), data: Json = None, **options: Any) -> str:
        layers = [*front, {"Model": {"file": base, "output": "features", **options}}, dense(2, "softmax")]
        return self.train({"images": "photos", **(data or {})}, layers, CLASSIFIER, epochs=2)

    def test_a_fault_of_the_split_is_not_taken_for_a_missing_size(self) -> None:
        self.pictures[0].save(self.folder / self.save("one/a/0.png", ""))
        layers = [{"Model": {"file": self.checkpoint(ViT(VIT), STRETCH), "output": "features"}}, dense(2, "softmax")]
        config = {"model": {"layers": layers}, "compile": CLASSIFIER, "data": {"train": {"images": "one"}}}
        path = self.save("c.yaml", json.dumps({**config, "fit": {"validation_split": 0.2}}))
        self.refuses(["check", path], "validation_split")

    def test_the_way_back_holds_the_tuned_model(self) -> None:
        for network, processor in [
            (ResNet(with_head(RESNET)), CONVNEXT),
            (TimmResNet(timm("resnet18")), None),
            (ViT({**VIT, "qkv_bias": False}), STRETCH),
            (Dinov2({**DINOV2, "use_swiglu_ffn": True}), BIT),
        ]:
            with self.subTest(network.config):
                base = self.checkpoint(network, processor)
                model = self.tuned(base, [{"RandomFlip": {"mode": "horizontal"}}])
                pixels, wanted = self.result("encode", base), self.result("predict", model)
                np.testing.assert_array_equal(self.result("encode", model), pixels)
                self.lamina("convert", model, f"{base}_back/")
                back = type(network)(self.json_in(f"{base}_back/config.json"))
                stored = read_safetensors(self.folder / f"{base}_back/model.safetensors")
                back.tensors = dict(stored)
                self.check_close(back(scaled(pixels))["head"], wanted)
                self.assertEqual(back.tensors.keys(), stored.keys())
                self.assertEqual(self.predictions(f"{base}_back", "photos")[0], ["file", "a", "b"])

    def test_another_size_keeps_the_crop_and_resizes_the_positions(self) -> None:
        for network, processor, wanted in [
            (ResNet(RESNET), CONVNEXT, [cropped(picture, 48, 42) for picture in self.pictures]),
            (TimmResNet(timm("resnet18")), None, [cropped(picture, 44, 42, rounds=True) for picture in self.pictures]),
            (ViT(VIT), STRETCH, [np.array(resized(picture, 42, 42, 2)) for picture in self.pictures]),
        ]:
            base = self.checkpoint(network, processor)
            model = self.tuned(base, data={"size": [42, 42]}, trainable=False, name="base")
            self.lamina("convert", model, f"{base}_back/")
            for each in (model, f"{base}_back", self.variant(base, size=42)):
                np.testing.assert_array_equal(self.result("encode", each), np.stack(wanted))
            found = self.result("predict", self.variant(model, output="base"))
            self.check_close(found, network(scaled(np.stack(wanted)))["features"])

    def test_a_size_that_is_no_square_stretches(self) -> None:
        network = Dinov2(DINOV2)
        model = self.variant(self.checkpoint(network, BIT), size=[14, 56])
        pixels = np.stack([np.array(resized(picture, 66, 16, 3))[1:15, 5:61] for picture in self.pictures])
        self.check_close(self.result("predict", model), network(scaled(pixels))["features"])

    def test_a_base_takes_the_size_that_the_layers_before_it_give(self) -> None:
        base = self.checkpoint(ViT(VIT), STRETCH)
        model = self.tuned(base, [{"RandomCrop": {"height": 35, "width": 35}}], {"size": [40, 40]})
        self.assertEqual(self.result("encode", model).shape, (8, 40, 40, 3))
        # Outside training the layer resizes a second time, which no image processor does.
        self.refuses(["convert", model, "back/"], "RandomCrop 'random_crop' in front", "--weights")
        config = self.json_in("net.yaml")
        del config["model"]["layers"][0]
        config["data"]["train"]["size"] = [35, 35]
        self.lamina("convert", self.save("bare.yaml", json.dumps(config)), "back/", "--weights", model)
        self.assertEqual(self.json_in("back/preprocessor_config.json")["crop_size"], {"height": 35, "width": 35})
        self.assertEqual(self.predictions("back", "photos")[0], ["file", "a", "b"])

    def test_pixels_are_not_scaled_twice(self) -> None:
        base = {"Model": {"file": self.checkpoint(ViT(VIT), STRETCH)}}
        inner = {"input": {"shape": [28, 28, 3]}, "layers": ["RandomFlip", base]}
        self.lamina("convert", self.save("inner.yaml", json.dumps({"model": inner})), "inner.keras")
        shrink, widen = ({"Rescaling": {"scale": scale}} for scale in (1 / 255, 255))
        for layers, cause in [
            ([shrink, "RandomFlip", base], "range 0 to 1, from Rescaling"),
            ([shrink, {"Model": {"file": "inner.keras"}}], "range 0 to 1"),
            ([{"Rescaling": {"scale": 1, "offset": -128}}, base], "range -128 to 127"),
            ([widen, base], "range 0 to 65025"),
            ([{"ops.Divide": {"inputs": ["input", 255]}}, base], "range 0 to 1, from ops.Divide"),
            ([shrink, {"Conv2D": {"filters": 3, "kernel_size": 1}}, base], "Rescaling 'rescaling' scales them too"),
            (["Normalization", base], "Normalization 'normalization' scales them too"),
            (["BatchNormalization", base], "BatchNormalization"),
            ([{"RandomBrightness": {"factor": 0.1, "value_range": [0, 1]}}, base], "'value_range'"),
        ]:
            config = self.config({"images": "photos"}, [*layers, dense(2, "softmax")], CLASSIFIER)
            self.refuses(["check", config], "scales them itself", cause)
        wanted = self.result("predict", "inner.keras")
        np.save(self.folder / "small.npy", self.result("encode", "inner.keras") / np.float32(255))
        for front, source in [([shrink, widen], "photos"), ([widen], "small.npy")]:
            config = self.save("c.yaml", json.dumps({"model": inner | {"layers": [*front, base]}}))
            self.lamina("convert", config, "c.keras", "--force")
            self.check_close(self.result("predict", "c.keras", source), wanted)

    def test_an_empty_class_and_a_source_of_texts_are_named(self) -> None:
        (self.folder / "photos/c").mkdir()
        layers = [{"Model": {"file": self.checkpoint(ViT(VIT), STRETCH)}}, dense(3, "softmax")]
        self.train({"images": "photos"}, layers, CLASSIFIER)
        self.assertEqual(self.warnings.count("the class 'c' has no file"), 1)
        table = {"csv": self.save("t.csv", "text,topic\na b,x\nc,y\n"), "text": "text", "target": "topic"}
        self.save("notes/x/0.txt", "a b")
        for source in (table, {"texts": "notes"}):
            self.refuses(["check", self.config(source, layers, CLASSIFIER)], "takes pictures", "images: FOLDER")

    def test_a_whole_checkpoint_trains_at_the_datas_size(self) -> None:
        base = self.checkpoint(ViT({**with_head(VIT), "id2label": {"0": "b", "1": "a"}}), STRETCH)
        model = self.train({"images": "photos", "size": [14, 21]}, {"file": base}, CLASSIFIER)
        self.assertEqual(self.result("encode", model).shape, (8, 14, 21, 3))
        self.assertEqual(self.predictions(model, "photos")[0], ["file", "b", "a"])

    def test_a_resumed_run_has_the_same_bits(self) -> None:
        layers = [{"Model": {"file": self.checkpoint(Dinov2(DINOV2), BIT)}}, dense(2, "softmax")]
        data = {"images": "photos", "size": [35, 35]}
        whole, half = (self.train(data, layers, CLASSIFIER, epochs=epochs) for epochs in (2, 1))
        self.lamina("train", self.config(data, layers, CLASSIFIER, epochs=2), "--output", "run2", "--resume")
        self.assertEqual(self.bits(half), self.bits(whole))


if __name__ == "__main__":
    main()
