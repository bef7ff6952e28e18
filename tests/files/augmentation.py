"""What the augmentation layers draw, from seeded statistics. The conformance cases have those with fixed factors."""

import colorsys
import json

import numpy as np

from harness import ProgramTest, main

RNG = np.random.default_rng(0)


def ramps(rows: int, height: int, width: int) -> np.ndarray:
    """Each pixel holds its own x and y, and a 1. After a move, they show where it was read from."""
    y, x = np.mgrid[:height, :width]
    return np.tile(np.stack([x, y, np.ones_like(x)], -1), (rows, 1, 1, 1)).astype("f4")


class DrawsTest(ProgramTest):
    def changed(self, name, pictures, batch_size=500, **options):
        """The layer's results in training, from a model that leaves the pictures' size open."""
        layer = {name: {"call": {"training": True}, **options}}
        if name != "Equalization":
            layer[name]["seed"] = 1
        model = {"input": {"shape": [None, None, pictures.shape[-1]]}, "layers": [layer]}
        self.write("net.yaml", json.dumps({"model": model}))
        self.lamina("convert", "net.yaml", "net.keras", "--force")
        np.save(self.folder / "x.npy", pictures.astype("f4"))
        self.lamina("predict", "net.keras", "--x=x.npy", "--output=y.npy", f"--batch-size={batch_size}", "--threads=1")
        return np.load(self.folder / "y.npy")

    def check_uniform(self, values, low, high):
        """Kolmogorov and Smirnov's test at the level of 0.1%."""
        shares = (np.sort(np.ravel(values)) - low) / (high - low)
        self.assertTrue(shares[0] > -1e-3 and shares[-1] < 1.001, (shares[0], shares[-1]))
        self.assertLess(np.abs(shares - np.linspace(0, 1, len(shares))).max(), 1.95 / len(shares) ** 0.5)

    def test_chances(self):
        pictures = np.tile(RNG.uniform(20, 230, (1, 6, 6, 3)), (2000, 1, 1, 1)).astype("f4")
        for name, options, chance in [
            ("RandomGrayscale", {"factor": 0.3}, 0.3),
            ("RandomInvert", {"factor": 0.6}, 0.3),
            ("RandomPerspective", {"factor": [0.6, 0.8]}, 0.7),
            ("RandomElasticTransform", {"scale": [1, 1]}, 0.5),
            ("RandomGaussianBlur", {"factor": [0.2, 0.2], "sigma": [1, 2]}, 0.2),
            ("RandomErasing", {"scale": [0.2, 0.3]}, 0.5),
        ]:
            differs = (self.changed(name, pictures, **options) != pictures).any((1, 2, 3))
            self.assertAlmostEqual(differs.mean(), chance, delta=0.035, msg=name)

    def test_hue_and_saturation_are_those_of_hsv(self):
        pictures = RNG.uniform(-0.9, 1, (400, 1, 2, 3))
        hsv = lambda x: np.apply_along_axis(lambda rgb: colorsys.rgb_to_hsv(*rgb), -1, (x[:, 0].astype("f8") + 1) / 2)  # noqa: E731
        before, after = hsv(pictures), hsv(self.changed("RandomHue", pictures, factor=0.6, value_range=[-1, 1]))
        np.testing.assert_allclose(after[..., 1:], before[..., 1:], atol=1e-5)
        turns = (after[..., 0] - before[..., 0] + 0.5) % 1 - 0.5
        np.testing.assert_allclose(turns[:, 0], turns[:, 1], atol=1e-4)
        self.check_uniform(turns[:, 0], -0.3, 0.3)
        after = hsv(self.changed("RandomSaturation", pictures, factor=[0.6, 0.6], value_range=[-1, 1]))
        np.testing.assert_allclose(after, np.minimum(before * [1, 1.5, 1], 1), atol=1e-4)

    def test_tones(self):
        def of_value(name, value, **options):
            return self.changed(name, np.full((1000, 1, 1, 1), value), **options).ravel()

        self.assertEqual(set(of_value("RandomPosterization", 255, factor=4)), {128, 192, 224})
        self.assertEqual(set(of_value("RandomInvert", 0.25, factor=[1, 1], value_range=[-1, 1])), {-0.25})
        self.check_uniform(of_value("Solarization", 0, addition_factor=[0.2, 0.4], threshold_factor=[1, 1]), 51, 102)
        self.assertAlmostEqual(
            np.mean(of_value("Solarization", 102, threshold_factor=[0.3, 0.7]) == 153), 0.25, delta=0.045
        )

    def test_equalization_takes_each_picture_alone(self):
        pictures = np.reshape([[3, 3, 9, 20], [90, 80, 70, 60], [7, 7, 7, 7]], (3, 2, 2, 1))
        found = self.changed("Equalization", pictures)
        np.testing.assert_array_equal(found.reshape(3, 4), [[0, 0, 128, 255], [255, 170, 85, 0], [7, 7, 7, 7]])

    def test_shear(self):
        places = self.changed("RandomShear", ramps(500, 9, 9), x_factor=[0.2, 0.5], y_factor=0.3)[:, 4, 4]
        self.check_uniform(np.abs(places[:, 0] / 4 - 1), 0.2, 0.5)
        self.check_uniform(places[:, 1] / 4 - 1, -0.3, 0.3)
        self.assertAlmostEqual(np.mean(places[:, 0] > 4), 0.5, delta=0.07)

    def test_a_perspective_moves_three_corners_by_up_to_half_its_scale(self):
        y, x = np.mgrid[:12, :16]
        corners = np.array([[0, 15, 0, 15], [0, 0, 11, 11], [1, 1, 1, 1]])
        moved = []
        for picture in self.changed("RandomPerspective", ramps(200, 12, 16), factor=[1, 1], scale=0.4):
            inside = picture[..., 2] > 1 - 1e-6
            to, (u, v) = np.stack([x[inside], y[inside], x[inside] * 0 + 1], 1), picture[inside, :2].T[..., None]
            equations = np.block([[to, 0 * to, -u * to], [0 * to, to, -v * to]])
            _, sizes, solutions = np.linalg.svd(equations, full_matrices=False)
            self.assertLess(sizes[-1], 1e-3)
            ends = np.linalg.solve(solutions[-1].reshape(3, 3), corners)
            moved.append((ends[:2] / ends[2]).T / [15, 11])
        for corner, found in zip(corners[:2].T.ravel(), np.reshape(moved, (-1, 8)).T, strict=True):
            self.check_uniform(found, 0.8, 1.2) if corner else np.testing.assert_allclose(found, 0, atol=1e-3)

    def test_an_elastic_field_is_blurred_noise(self):
        pictures, alpha, sigma = ramps(100, 40, 40), 0.1 * 0.8 * 40, 0.05 * 0.8 * 40
        found = self.changed("RandomElasticTransform", pictures, factor=[1, 1], scale=[0.8, 0.8])
        shifts = (found - pictures)[:, 8:-8, 8:-8]
        # A Gaussian blur divides the variance of white noise by 4 pi sigma^2.
        np.testing.assert_allclose(shifts[..., :2].std((0, 1, 2)), alpha / (4 * np.pi) ** 0.5, rtol=0.06)
        correlation = lambda a, b: np.corrcoef(a.ravel(), b.ravel())[0, 1]  # noqa: E731
        self.assertAlmostEqual(
            correlation(shifts[:, 2:, :, 0], shifts[:, :-2, :, 0]), np.exp(-1 / sigma**2), delta=0.04
        )
        self.assertAlmostEqual(correlation(shifts[..., 0], shifts[..., 1]), 0, delta=0.08)

    def test_an_elastic_transform_fills_as_numpy_pads(self):
        options = {"factor": [1, 1], "scale": [1, 6], "interpolation": "nearest", "value_range": [-9, 99]}
        pictures = ramps(40, 5, 7)
        modes = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}
        found = {mode: self.changed("RandomElasticTransform", pictures, fill_mode=mode, **options) for mode in modes}
        self.assertGreater(np.mean(found["constant"][..., 2] == 0), 0.05)
        padded = [np.pad(pictures[0], [(9, 9), (9, 9), (0, 0)], mode) for mode in modes.values()]
        possible, seen = (np.concatenate(each, -1).reshape(-1, 15) for each in (padded, list(found.values())))
        self.assertLessEqual(set(map(tuple, seen)), set(map(tuple, possible)))

    def test_erasing_covers_one_rectangle(self):
        found = self.changed(
            "RandomErasing", np.zeros((300, 50, 40, 3)), factor=[1, 1], scale=[0.1, 0.4], fill_value=[1, 2, 300]
        )
        covered = found[..., 0] > 0
        np.testing.assert_array_equal(found, covered[..., None] * [1, 2, 255])
        rows, columns = covered.any(2), covered.any(1)
        np.testing.assert_array_equal(covered, rows[:, :, None] & columns[:, None])
        for side in rows.mean(1), columns.mean(1):
            self.assertTrue(0.1**0.5 - 0.03 < side.min() < 0.36 and 0.6 < side.max() < 0.4**0.5 + 0.03)
        self.assertAlmostEqual(np.mean(rows.argmax(1) / (50 - rows.sum(1))), 0.5, delta=0.07)

    def test_rand_augment_picks_an_operation_for_each_batch(self):
        # With a factor of 0, posterization, solarization, auto contrast, equalization and a blur change a picture.
        picture = np.reshape([40, 50, 130, 210], (1, 2, 2, 1))
        found = self.changed("RandAugment", np.tile(picture, (1200, 1, 1, 1)), 2, factor=0, num_ops=1).round(2)
        np.testing.assert_array_equal(found[::2], found[1::2])
        results = [tuple(each.ravel()) for each in found[::2]]
        for result in (0, 0, 128, 128), (215, 205, 125, 45), (0, 15, 135, 255), (0, 85, 170, 255):
            self.assertAlmostEqual(results.count(result) / 600, 1 / 11, delta=0.04)
        self.assertEqual(len(set(results)), 6)

    def test_aug_mix_blends_a_picture_with_its_chains(self):
        # Of a flat picture of 100, posterization makes 0, solarization 155, and the other operations nothing.
        options = {"factor": 0, "all_ops": False, "chain_depth": 1}
        found = self.changed("AugMix", np.full((1500, 2, 2, 1), 100), 1, num_chains=1, **options)[:, 0, 0, 0]
        self.check_uniform(found[found < 99.99], 0, 100)
        self.check_uniform(found[found > 100.01], 100, 155)
        self.assertAlmostEqual(np.mean(abs(found - 100) < 0.01), 6 / 8, delta=0.04)
        found = self.changed("AugMix", np.full((1500, 2, 2, 1), 100), 1, **options)
        self.assertAlmostEqual(found.mean(), 100 + (55 - 100) / 8 / 2, delta=1.2)


class RefusalsTest(ProgramTest):
    def config(self, layer, channels=3):
        np.savez(self.folder / "d.npz", x=RNG.uniform(0, 255, (6, 4, 4, channels)), y=np.ones((6, 1), "f4"))
        rest = 'compile: {optimizer: adam, loss: mse}\ndata: {train: {x: "d.npz:x", y: "d.npz:y"}}'
        return self.write("net.yaml", f"model: {{layers: [{layer}, Flatten, Dense: {{units: 1}}]}}\n{rest}")

    def test_bad_layers_are_refused_before_training(self):
        for layer, channels, cause in [
            ("MixUp", 3, "cannot mix their targets"),
            ("Sequential: {layers: [CutMix]}", 3, "cannot mix their targets"),
            ("RandomHue: {factor: 0.1}", 4, "1 or 3 channels, got 4"),
            ("RandAugment", 2, "1 or 3 channels, got 2"),
            ("RandomErasing: {fill_value: [1, 2, 3]}", 1, "have 1 channels"),
            ("RandomErasing: {fill_value: [1, 2]}", 3, "one number or three"),
            ("RandomGaussianBlur: {kernel_size: 4}", 3, "must be odd"),
            ("RandomGaussianBlur: {sigma: [2, 3]}", 3, "starts at 1 or less"),
            ("RandomShear: {x_factor: [-0.1, 0.3]}", 3, "sign is drawn anyway"),
            ("Solarization: {value_range: [1, 1]}", 3, "two numbers that differ"),
            ("AutoContrast: {data_format: channels_first}", 3, "must be channels_last"),
            ("RandomInvert: {bounding_box_format: xyxy}", 3, "bounding_box_format"),
        ]:
            self.refuses(["train", self.config(layer, channels), "--output=r"], cause)
            self.assertFalse((self.folder / "r").exists())


if __name__ == "__main__":
    main()
