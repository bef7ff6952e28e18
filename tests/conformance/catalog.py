"""The table of cases: group, then name, then a function that builds the model and says how to train it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import constraints, losses, metrics, ops, optimizers, regularizers
from keras import layers as L
from keras.optimizers import SGD, Adam, schedules

Shape = tuple[int | None, ...]
Tensor = Any

VOCABULARY = 11
VECTOR, STEPS, IMAGE, VOLUME = (5,), (5, 3), (7, 5, 3), (3, 5, 3, 2)
UNIT = {"value_range": (0, 1)}
SCCE, CCE, BCE = "sparse_categorical_crossentropy", "categorical_crossentropy", "binary_crossentropy"


@dataclass
class Case:
    model: keras.Model
    optimizer: Any = None  # SGD(0.05)
    loss: Any = "mse"
    metrics: Any = None
    weighted_metrics: Any = None
    loss_weights: Any = None
    x: str = "normal"  # a kind of generate.draw_input
    y: str | Sequence[str] = "real"  # a kind of generate.draw_target, or one for each output
    weight_rank: int = 0  # sample weights: 0 none, 1 for each sample, 2 for each time step
    samples: int = 11
    batch_size: int = 4
    epochs: int = 2  # 0: predict and evaluate only
    validation: bool = False  # validate on the training data
    pretrained: bool = False  # fit before saving, so that the file holds optimizer state
    updates: Sequence[str] | None = None  # the BatchNormalization layers that a step updates, once for each call


def chain(x: Tensor, *layers: Callable[[Tensor], Tensor]) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def lead(shape: Shape) -> keras.Layer:
    """A layer that keeps the shape. Its weights move by the input gradient of whatever follows it."""
    return L.Conv2D(shape[-1], 1) if len(shape) == 3 else L.Dense(shape[-1])


def stack(shape: Shape, *layers: keras.Layer, **options: Any) -> Case:
    """A Sequential model: `lead`, then `layers`."""
    return Case(keras.Sequential([keras.Input(shape), lead(shape), *layers]), **options)


def graph(shapes: Sequence[Shape], body: Callable[..., Tensor], **options: Any) -> Case:
    """A Functional model: `body` applied to one `lead` for each input."""
    inputs = [keras.Input(shape) for shape in shapes]
    outputs = body(*(lead(shape)(x) for shape, x in zip(shapes, inputs, strict=True)))
    return Case(keras.Model(inputs if len(inputs) > 1 else inputs[0], outputs), **options)


def fan(shape: Shape, *branches: Callable[[Tensor], Tensor], **options: Any) -> Case:
    """One output for each branch."""
    return graph([shape], lambda x: [branch(x) for branch in branches], **options)


def tokens(body: Callable[[Tensor], Tensor], mask: bool = True, x: str = "padded", **options: Any) -> Case:
    ids = keras.Input((5,), dtype="int32")
    return Case(keras.Model(ids, body(L.Embedding(VOCABULARY, 3, mask_zero=mask)(ids))), x=x, **options)


def language_model(words: keras.Layer, body: Callable[[Tensor], Tensor], **options: Any) -> Case:
    ids = keras.Input((5,), dtype="int32")
    model = keras.Model(ids, words(body(words(ids)), reverse=True))
    return Case(model, loss=losses.SparseCategoricalCrossentropy(from_logits=True), y="sparse", **options)


def attention_op(x: Tensor) -> Tensor:
    query, key, value = (L.EinsumDense("abc,cde->abde", (None, heads, 2))(x) for heads in (4, 2, 2))
    heads = ops.dot_product_attention(query, key, value, scale=0.4, is_causal=True)
    return L.EinsumDense("abcd,cde->abe", (None, 3))(heads + ops.dot_product_attention(query, key, value))


def pictures(*layers: keras.Layer, **options: Any) -> Case:
    """One output for each layer, on pictures from 0.38 to 0.62. With fixed factors, `fit` is repeatable."""

    def body(x: Tensor) -> list[Tensor]:
        muted = L.Rescaling(0.12, 0.5)(L.Activation("tanh")(x))
        return [L.Dense(2)(layer(muted)) for layer in layers]

    return graph([IMAGE], body, **options)


def on_input(shape: Shape, dtype: str, *layers: Callable[[Tensor], Tensor], **options: Any) -> Case:
    """One output for each layer, on the input itself."""
    x = keras.Input(shape, dtype=dtype)
    return Case(keras.Model(x, [L.Dense(2)(layer(x)) for layer in layers]), **options)


def embedded(layer: keras.Layer) -> Callable[[Tensor], Tensor]:
    return lambda x: L.Embedding(VOCABULARY, 3)(layer(x))


def masked(*layers: keras.Layer, x: str = "holes", **options: Any) -> Case:
    return Case(keras.Sequential([keras.Input(STEPS), L.Masking(), L.Dense(3), *layers]), x=x, **options)


def mlp(units: int = 3, activation: str | None = None, **options: Any) -> Case:
    return Case(keras.Sequential([keras.Input(VECTOR), L.Dense(7, "tanh"), L.Dense(units, activation)]), **options)


def trained_by(optimizer: optimizers.Optimizer, **options: Any) -> Case:
    return mlp(optimizer=optimizer, **{"epochs": 3, **options})


def scored(units: int, activation: str | None, loss: Any, y: str, *scores: Any, **options: Any) -> Case:
    return mlp(units, activation, loss=loss, y=y, metrics=list(scores) or None, samples=37, batch_size=16, **options)


def heads(activation: str | None, y: str | Sequence[str], *loss: Any, shape: Shape = VECTOR, **options: Any) -> Case:
    """One output, and so one log, for each loss."""
    branches = [L.Dense(5, activation, name=name) for name in "abcdef"[: len(loss)]]
    return fan(shape, *branches, loss=list(loss), y=y, **options)


def activations(*names: str) -> Case:
    return fan((6,), *(L.Activation(name, name=name) for name in names), x="wide", optimizer=SGD(0.005))


def bn(name: str = "bn", **arguments: Any) -> keras.Layer:
    return L.BatchNormalization(momentum=0.8, name=name, **arguments)


def twice(layer: Callable[[Tensor], Tensor], between: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: chain(x, layer, between, layer)


def frozen(layer: keras.Layer) -> keras.Layer:
    layer.trainable = False
    return layer


def inner(name: str = "inner", *more: keras.Layer) -> keras.Model:
    x = keras.Input(VECTOR)
    return keras.Model(x, chain(x, L.Dense(5, "tanh"), bn(f"{name}_bn"), *more), name=name)


def residual(x: Tensor) -> Tensor:
    def unit(filters: int, size: int, strides: int) -> list[keras.Layer]:
        return [L.Conv2D(filters, size, strides, "same", use_bias=False), L.BatchNormalization()]

    joined = L.Add()([chain(x, *unit(5, 3, 2), L.ReLU(), *unit(5, 3, 1)), chain(x, *unit(5, 1, 2))])
    return chain(joined, L.ReLU(), L.GlobalAveragePooling2D(), L.Dense(3, "softmax"))


def stateful(layer: keras.Layer) -> Case:
    return Case(keras.Sequential([keras.Input(batch_shape=(4, *STEPS)), L.Dense(3), layer]), samples=12)


def encoder_decoder(source: Tensor, target: Tensor) -> Tensor:
    _, *state = L.LSTM(3, return_state=True)(source)
    return L.LSTM(3, return_sequences=True)(target, initial_state=state)


def transformer(x: Tensor) -> Tensor:
    x = L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)]))
    x = L.LayerNormalization()(L.Add()([x, chain(x, L.Dense(7, "gelu"), L.Dense(3), L.Dropout(0.0))]))
    return L.Dense(VOCABULARY)(x)


def masked_pair(body: Callable[[Tensor, Tensor], Tensor], **options: Any) -> Case:
    """`body` applied to two sequences with different holes."""
    inputs = [keras.Input(STEPS), keras.Input(STEPS)]
    return Case(keras.Model(inputs, body(*(chain(x, L.Masking(), L.Dense(3)) for x in inputs))), x="holes", **options)


def penalized(*weights: str) -> dict[str, Any]:
    """A regularizer and a constraint for each of these weights."""
    return {f"{weight}_regularizer": regularizers.L2(0.05) for weight in weights} | {
        f"{weight}_constraint": constraints.MaxNorm(0.9) for weight in weights
    }


def two_heads(a: Tensor, b: Tensor) -> list[Tensor]:
    x = L.Dense(7, "tanh")(L.Concatenate()([a, b]))
    return [L.Dense(1, name="price")(x), L.Dense(3, "softmax", name="kind")(x)]


CORE: dict[str, Callable[[], Case]] = {
    "dense": lambda: stack(VECTOR, L.Dense(3)),
    "dense_no_bias_relu": lambda: stack(VECTOR, L.Dense(17, "relu", use_bias=False), L.Dense(1)),
    "dense_rank3": lambda: stack(STEPS, L.Dense(5, "sigmoid")),
    "dense_wide": lambda: stack((17,), L.Dense(37, "relu"), L.Dense(19), samples=43, batch_size=19),
    "conv2d_valid": lambda: stack(IMAGE, L.Conv2D(5, 3)),
    "conv2d_same": lambda: stack(IMAGE, L.Conv2D(3, 3, padding="same", activation="relu")),
    "conv2d_same_even_kernel": lambda: stack(IMAGE, L.Conv2D(2, (2, 4), padding="same")),
    "conv2d_strides_valid": lambda: stack((9, 7, 3), L.Conv2D(5, (2, 3), (2, 3), use_bias=False)),
    "conv2d_strides_same": lambda: stack((8, 5, 3), L.Conv2D(5, 3, 2, "same")),
    "conv2d_pointwise_strides": lambda: stack((6, 5, 3), L.Conv2D(5, 1, 2, "same")),
    "conv2d_dilation": lambda: stack(
        (9, 7, 3), L.Conv2D(3, 3, padding="same", dilation_rate=2), L.Conv2D(2, (3, 2), dilation_rate=(2, 3))
    ),
    "conv2d_groups": lambda: stack((5, 5, 6), L.Conv2D(9, 3, groups=3)),
    "conv2d_17_channels": lambda: stack(
        (5, 5, 3), L.Conv2D(17, 3, padding="same", activation="relu"), L.Conv2D(5, 3, 2), optimizer=SGD(0.02)
    ),
    "conv2d_kernel_over_image": lambda: stack((3, 5, 1), L.Conv2D(3, 7, padding="same")),
    "batchnorm_2d": lambda: stack(VECTOR, L.BatchNormalization()),
    "batchnorm_4d": lambda: stack((5, 3, 3), L.Conv2D(17, 3), L.BatchNormalization(momentum=0.7, epsilon=0.05)),
    "batchnorm_no_center": lambda: stack((3, 5, 3), bn(center=False)),
    "batchnorm_no_scale": lambda: stack((3, 5, 3), bn(scale=False), L.ReLU()),
    "batchnorm_bare": lambda: stack(VECTOR, bn(center=False, scale=False), validation=True),
    "batchnorm_last_batch_of_one": lambda: stack((3, 5, 3), bn(), samples=9),
    "maxpool_valid": lambda: stack(IMAGE, L.MaxPooling2D()),
    "maxpool_same_overlapping": lambda: stack((8, 5, 3), L.MaxPooling2D(3, 2, "same")),
    "avgpool_valid": lambda: stack(IMAGE, L.AveragePooling2D((3, 2), (2, 1))),
    "avgpool_same": lambda: stack((8, 5, 3), L.AveragePooling2D(3, 2, "same")),
    "global_avgpool": lambda: fan(IMAGE, L.GlobalAveragePooling2D(), L.GlobalAveragePooling2D(keepdims=True)),
    "flatten": lambda: stack((3, 5, 3), L.Flatten(), L.Dense(3), optimizer=SGD(0.02)),
    "reshape": lambda: stack((30,), L.Reshape((5, -1, 2)), L.Conv2D(3, 2)),
    "rescaling": lambda: stack(STEPS, L.Rescaling(0.37, offset=-0.5)),
    "dropout_rate_zero": lambda: stack(VECTOR, L.Dropout(0.0), L.Dense(3)),
    "dropout_inference": lambda: stack(VECTOR, L.Dropout(0.5), L.Dense(3), epochs=0),
    "relu_options": lambda: fan(
        VECTOR, L.ReLU(), L.ReLU(6.0), L.ReLU(2.5, negative_slope=0.2, threshold=0.5), x="wide", optimizer=SGD(0.01)
    ),
    "activation": lambda: activations("relu", "sigmoid", "tanh", "softmax"),
    "softmax_axes": lambda: fan(STEPS, L.Softmax(), L.Softmax(axis=1), optimizer=SGD(0.5)),
    "add": lambda: graph([VECTOR, VECTOR], lambda a, b: L.Add()([a, b, L.Dense(5, "relu")(a), a])),
    "concatenate": lambda: graph(
        [STEPS, (5, 2)], lambda a, b: L.Concatenate(axis=1)([L.Concatenate()([a, b]), L.Dense(5)(a)])
    ),
    "shared_dense": lambda: graph([VECTOR], twice(L.Dense(5), L.ReLU()), optimizer=Adam(0.01)),
    "sgd_momentum": lambda: trained_by(SGD(0.05, momentum=0.9)),
    "sgd_nesterov": lambda: trained_by(SGD(0.05, momentum=0.8, nesterov=True)),
    "adam_defaults": lambda: mlp(optimizer="adam", epochs=5),
    "adam_options": lambda: trained_by(Adam(0.03, beta_1=0.7, beta_2=0.9, epsilon=0.01)),
    "binary_probabilities": lambda: scored(1, "sigmoid", BCE, "binary_flat", "accuracy"),
    "binary_logits": lambda: scored(3, None, losses.BinaryCrossentropy(from_logits=True), "binary"),
    "categorical_probabilities": lambda: scored(5, "softmax", CCE, "one_hot", "accuracy"),
    "categorical_logits": lambda: scored(5, None, losses.CategoricalCrossentropy(True), "soft", "accuracy"),
    "sparse_probabilities": lambda: scored(5, "softmax", SCCE, "sparse", "accuracy", validation=True),
    "sparse_logits": lambda: scored(5, None, losses.SparseCategoricalCrossentropy(True), "sparse_column", "accuracy"),
    "convnet": lambda: stack(
        (9, 7, 1),
        *(L.Conv2D(5, 3, padding="same", use_bias=False), bn(), L.ReLU(), L.MaxPooling2D()),
        *(L.Flatten(), L.Dense(5, "softmax")),
        optimizer=SGD(0.02),
        loss=SCCE,
        y="sparse",
        metrics=["accuracy"],
    ),
    "residual_block": lambda: graph(
        [IMAGE], residual, optimizer=Adam(0.01), loss=SCCE, y="sparse", metrics=["accuracy"], validation=True
    ),
}

UPDATES: dict[str, Callable[[], Case]] = {
    "bn_once": lambda: stack(VECTOR, bn(), updates=["bn"], validation=True),
    "bn_shared_in_series": lambda: graph([VECTOR], twice(bn(), L.Dense(5, "tanh")), updates=["bn", "bn"]),
    "bn_shared_siamese": lambda: graph(
        [VECTOR, VECTOR], lambda *xs: L.Concatenate()(list(map(bn(), xs))), updates=["bn", "bn"]
    ),
    "bn_called_off_the_graph": lambda: graph(
        [VECTOR], lambda x: list(map(bn(), [L.Dense(5)(x), x]))[1], updates=["bn"]
    ),
    "bn_frozen": lambda: stack(VECTOR, bn("cold", trainable=False), L.Dense(5, "tanh"), bn("warm"), updates=["warm"]),
    "bn_training_false": lambda: graph([VECTOR], lambda x: bn()(x, training=False)),
    "bn_on_one_output": lambda: fan(VECTOR, L.Dense(3), lambda x: chain(x, L.Dense(3, "tanh"), bn()), updates=["bn"]),
    "bn_gradient_accumulation": lambda: stack(
        VECTOR, L.Activation("tanh"), bn(), optimizer=SGD(0.1, gradient_accumulation_steps=2), updates=["bn"]
    ),
    "bn_time_distributed": lambda: stack((3, 5), L.TimeDistributed(bn())),
    "nested": lambda: graph([VECTOR], inner(), updates=["inner_bn"]),
    "nested_two_deep": lambda: stack(VECTOR, inner("outer", inner()), updates=["outer_bn", "inner_bn"]),
    "nested_called_twice": lambda: graph([VECTOR], twice(inner(), L.Dense(5)), updates=["inner_bn", "inner_bn"]),
    "nested_frozen": lambda: stack(VECTOR, frozen(inner()), L.Dense(3), optimizer=Adam(0.02), updates=[]),
    "stateful_lstm": lambda: stateful(L.LSTM(3, stateful=True)),
    "stateful_gru": lambda: stateful(L.GRU(5, stateful=True, return_sequences=True)),
    "spectral_dense": lambda: stack(VECTOR, L.SpectralNormalization(L.Dense(3))),
    "spectral_dense_adam": lambda: stack(
        VECTOR, L.SpectralNormalization(L.Dense(3, kernel_regularizer="l2")), L.Dense(2), optimizer=Adam(0.01)
    ),
    "spectral_conv2d": lambda: stack((5, 5, 3), L.SpectralNormalization(L.Conv2D(5, 3), power_iterations=2)),
}

FIRST = {"data_format": "channels_first"}

LAYERS: dict[str, Callable[[], Case]] = {
    "conv1d": lambda: fan((8, 3), L.Conv1D(5, 3), L.Conv1D(3, 3, 2, "same")),
    "conv1d_causal": lambda: stack((9, 3), L.Conv1D(5, 3, padding="causal", dilation_rate=2)),
    "conv3d": lambda: fan(VOLUME, L.Conv3D(3, (2, 3, 2)), L.Conv3D(3, 2, 2, "same")),
    "conv1d_transpose": lambda: fan(STEPS, L.Conv1DTranspose(2, 3, 2), L.Conv1DTranspose(2, 4, 3, "same")),
    "conv2d_transpose_valid": lambda: stack((3, 3, 3), L.Conv2DTranspose(2, (3, 2), (2, 3))),
    "conv2d_transpose_same": lambda: stack((3, 5, 3), L.Conv2DTranspose(2, (3, 4), 2, "same")),
    "conv2d_transpose_output_padding": lambda: fan(
        (3, 2, 2),
        L.Conv2DTranspose(1, (3, 2), (2, 3), output_padding=(1, 2)),
        L.Conv2DTranspose(1, (3, 4), (2, 3), "same", output_padding=(0, 1)),
        L.Conv2DTranspose(1, (1, 2), 3, "same"),
    ),
    "conv3d_transpose": lambda: stack((2, 3, 2, 3), L.Conv3DTranspose(2, 2, (1, 2, 1))),
    "depthwise1d": lambda: stack((8, 3), L.DepthwiseConv1D(3, 2, "same", depth_multiplier=2)),
    "depthwise2d": lambda: fan(
        (6, 5, 3), L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2), L.DepthwiseConv2D(2, dilation_rate=2)
    ),
    "separable1d": lambda: stack((9, 3), L.SeparableConv1D(5, 3, dilation_rate=2)),
    "separable2d": lambda: stack((6, 5, 3), L.SeparableConv2D(5, 3, 2, "same", depth_multiplier=2)),
    "pooling1d": lambda: fan(
        (7, 3), L.MaxPooling1D(), L.MaxPooling1D(4, 2, "same"), L.AveragePooling1D(3), L.AveragePooling1D(2, 2, "same")
    ),
    "pooling3d": lambda: fan(VOLUME, L.MaxPooling3D(2, padding="same"), L.AveragePooling3D(2, (1, 2, 1))),
    "global_pooling1d": lambda: fan(STEPS, L.GlobalAveragePooling1D(), L.GlobalMaxPooling1D(keepdims=True)),
    "global_maxpool2d": lambda: stack((3, 5, 3), L.GlobalMaxPooling2D()),
    "global_pooling3d": lambda: fan(VOLUME, L.GlobalAveragePooling3D(), L.GlobalMaxPooling3D()),
    "layer_normalization": lambda: fan(
        (3, 5), L.LayerNormalization(), L.LayerNormalization(axis=[1, 2], epsilon=0.05, center=False)
    ),
    "group_normalization": lambda: fan((3, 3, 6), L.GroupNormalization(3), L.GroupNormalization(-1, scale=False)),
    "rms_normalization": lambda: stack((3, 5), L.RMSNormalization()),
    "unit_normalization": lambda: fan(STEPS, L.UnitNormalization(), L.UnitNormalization(axis=1)),
    "normalization_options": lambda: fan(
        (4, 3, 4),
        L.LayerNormalization(axis=[1, -1], **penalized("gamma", "beta")),
        L.LayerNormalization(axis=2, rms_scaling=True),
        L.GroupNormalization(2, axis=1, center=False, **penalized("gamma")),
        L.RMSNormalization(axis=[2, 3], epsilon=0.1),
        L.RMSNormalization(axis=1),
        L.UnitNormalization(axis=[1, 3]),
        L.Normalization(axis=(2, 3), mean=[0.1, 0.2, 0.3, 0.4], variance=[1.0, 2.0, 0.5, 3.0]),
        L.Normalization(axis=(1, 2), invert=True),
        bn(**penalized("gamma", "beta")),
    ),
    "batchnorm_renorm": lambda: fan(
        STEPS,
        bn("free", renorm=True, renorm_momentum=0.7),
        bn("clipped", scale=False, renorm=True, renorm_clipping={"rmin": 0.8, "rmax": 1.2, "dmax": 0.1}),
    ),
    "einsum_dense_options": lambda: fan(
        (4, 3, 2),
        L.EinsumDense("ab...,bc->ac...", 5, bias_axes="c", activity_regularizer="l1", **penalized("kernel", "bias")),
        L.EinsumDense("abcd,bde->aebc", (2, 4, 3), bias_axes="ec"),
        L.EinsumDense("abcd,ce->ae", 2),
    ),
    "dot_ranks": lambda: graph(
        [(3,), (2, 3, 4)],
        lambda a, b: [
            L.Dot(-1, True)([a, L.Dense(3)(a)]),
            L.Dot((1, 2))([a, b]),
            L.Dot((2, -1))([b, a]),
            L.Dot(2)([b, b]),
        ],
        optimizer=SGD(0.01),
    ),
    "layer_as_activation": lambda: stack(VECTOR, L.Dense(3, L.LeakyReLU(0.1))),
    "batchnorm_axis_1": lambda: stack(STEPS, bn(axis=1)),
    "normalization_adapted": lambda: stack(STEPS, L.Normalization()),
    "normalization_given": lambda: fan(
        (3,),
        L.Normalization(mean=[0.5, -1.0, 0.2], variance=[2.0, 0.5, 1.3]),
        L.Normalization(axis=None, mean=0.3, variance=1.7, invert=True),
    ),
    "embedding": lambda: tokens(L.Dense(3), mask=False),
    "embedding_adam": lambda: tokens(L.Flatten(), mask=False, optimizer=Adam(0.02), samples=5, batch_size=2),
    "reversible_embedding": lambda: language_model(L.ReversibleEmbedding(VOCABULARY, 3), attention_op),
    "reversible_embedding_untied": lambda: language_model(
        L.ReversibleEmbedding(VOCABULARY, 3, tie_weights=False, mask_zero=True, logit_soft_cap=0.7),
        L.SimpleRNN(3, return_sequences=True),
        x="holes",
    ),
    "einsum_dense": lambda: stack(
        STEPS,
        L.EinsumDense("abc,cde->abde", (None, 2, 3), "tanh", bias_axes="de"),
        L.EinsumDense("...xy,xyz->...z", 5, bias_axes="z"),
    ),
    "merges": lambda: graph(
        [VECTOR, VECTOR],
        lambda a, b: [merge([a, b]) for merge in (L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum())],
        optimizer=SGD(0.02),
    ),
    "merges_broadcast": lambda: graph(
        [STEPS, (1, 3), (3,)], lambda a, b, c: L.Add()([L.Multiply()([a, b]), c]), optimizer=SGD(0.02)
    ),
    "dot": lambda: graph(
        [STEPS, (3, 2)],
        lambda a, b: [L.Dot((2, 1))([a, b]), L.Dot(1, normalize=True)([a, L.Dense(2, "tanh")(a)])],
        optimizer=SGD(0.02),
    ),
    "permute_repeat_identity": lambda: stack(
        (6,), L.RepeatVector(5), L.Reshape((5, 2, 3)), L.Permute((3, 1, 2)), L.Identity()
    ),
    "pad_crop_upsample_1d": lambda: stack(STEPS, L.ZeroPadding1D((1, 2)), L.UpSampling1D(3), L.Cropping1D((2, 7))),
    "pad_crop_upsample_2d": lambda: stack(
        (3, 3, 2), L.ZeroPadding2D(((1, 0), (0, 2))), L.UpSampling2D((2, 3)), L.Cropping2D(((1, 2), (2, 5)))
    ),
    "pad_crop_upsample_3d": lambda: stack(
        (2, 3, 2, 2), L.ZeroPadding3D((1, 0, 1)), L.UpSampling3D((1, 2, 1)), L.Cropping3D(((1, 0), (1, 2), (0, 2)))
    ),
    "upsampling_bilinear": lambda: stack((3, 3, 2), L.UpSampling2D((2, 3), interpolation="bilinear")),
    "resizing_bilinear": lambda: stack((7, 5, 2), L.Resizing(4, 7)),
    "resizing_nearest": lambda: stack((7, 5, 2), L.Resizing(3, 9, interpolation="nearest")),
    "resizing_filters": lambda: fan(
        (9, 4, 1),
        *(L.Resizing(4, 7, kind, antialias=True) for kind in ("bilinear", "bicubic", "lanczos3")),
        L.Resizing(5, 6, "lanczos5"),
    ),
    "resizing_aspect_ratio": lambda: fan(
        (9, 4, 1),
        L.Resizing(3, 3, crop_to_aspect_ratio=True),
        L.Resizing(4, 5, pad_to_aspect_ratio=True, fill_value=0.7),
        L.Resizing(7, 2, "nearest", pad_to_aspect_ratio=True),
        L.CenterCrop(3, 5),
    ),
    "center_crop": lambda: stack((7, 6, 2), L.CenterCrop(4, 3)),
    "rescaling_per_channel": lambda: stack((3, 3, 3), L.Rescaling([0.5, 1.5, -1.0], [0.1, 0.2, 0.3])),
    "activations_exponential": lambda: activations("elu", "selu", "celu", "softplus", "log_sigmoid"),
    "activations_gated": lambda: activations("gelu", "silu", "mish"),
    "activations_piecewise": lambda: activations("relu6", "leaky_relu", "hard_sigmoid", "hard_silu", "hard_tanh"),
    "activations_shrinking": lambda: activations("hard_shrink", "soft_shrink", "tanh_shrink", "softsign"),
    "activations_other": lambda: activations("log_softmax", "squareplus", "sparse_plus", "sparse_sigmoid"),
    "activation_exp_sparsemax": lambda: fan(
        VECTOR, L.Activation("exponential"), L.Activation("sparsemax"), optimizer=SGD(0.002)
    ),
    "activation_layers": lambda: fan(VECTOR, L.LeakyReLU(), L.LeakyReLU(0.05), L.ELU(0.7)),
    "prelu": lambda: fan((3, 3, 2), L.PReLU(), L.PReLU(shared_axes=[1, 2])),
    "noise_inference": lambda: stack(
        (3, 3, 2),
        *(L.GaussianNoise(0.5), L.GaussianDropout(0.3), L.AlphaDropout(0.3), L.SpatialDropout2D(0.5)),
        *(L.RandomFlip(), L.RandomRotation(0.2), L.RandomTranslation(0.2, 0.2), L.RandomZoom(0.2)),
        epochs=0,
    ),
    "augmentation_inference": lambda: stack(
        IMAGE,
        *(L.RandomPerspective(0.8, 0.5), L.RandomElasticTransform(0.7, 0.5), L.RandomShear((0.1, 0.2), (0, 0.3))),
        *(L.MixUp(0.4), L.CutMix(0.5), L.RandAugment(num_ops=3, name="rand"), L.AugMix(num_chains=2, name="mix")),
        epochs=0,
    ),
    # These two are generated on JAX. On TensorFlow, HSV has a wrong gradient and an oblong blur a scrambled kernel.
    "augmentation_colors": lambda: pictures(
        L.RandomHue((1, 1), **UNIT),
        L.RandomSaturation((0.6, 0.6), **UNIT),
        L.RandomColorDegeneration((-0.7, -0.7), **UNIT),
        L.RandomGrayscale(1),
        L.RandomColorJitter((0, 1), (0.1, 0.1), (0, 0), (0.3, 0.3), (1, 1)),
    ),
    "augmentation_filters": lambda: pictures(
        L.RandomSharpness((0.9, 0.9), **UNIT),
        L.RandomGaussianBlur((1, 1), (5, 3), (0.8, 0.8), **UNIT),
        L.RandomErasing((1, 1), (1, 1), 0.3, **UNIT),
    ),
    "augmentation_tones": lambda: pictures(
        L.RandomInvert((1, 1), **UNIT),
        L.RandomPosterization((5, 5), **UNIT),
        L.Solarization(**UNIT),
        L.AutoContrast(**UNIT),
    ),
    # Keras counts the values of a whole batch together, and can have this layer only on a functional model's input.
    "equalization": lambda: on_input(IMAGE, "float32", L.Equalization((-2, 2), 40), samples=3, batch_size=1),
    "adaptive_pooling_1d": lambda: fan(
        (7, 2), L.AdaptiveMaxPooling1D(3), L.AdaptiveAveragePooling1D(5), L.AdaptiveAveragePooling1D(1)
    ),
    "adaptive_pooling_2d": lambda: fan(
        (6, 5, 3), L.AdaptiveMaxPooling2D((3, 2)), L.AdaptiveAveragePooling2D(4), L.AdaptiveMaxPooling2D(2, **FIRST)
    ),
    "adaptive_pooling_3d": lambda: fan(VOLUME, L.AdaptiveMaxPooling3D(2), L.AdaptiveAveragePooling3D((1, 3, 2))),
    "category_encoding": lambda: on_input(
        (4,), "int32", *(L.CategoryEncoding(VOCABULARY, mode) for mode in ("one_hot", "multi_hot", "count"))
    ),
    "discretization": lambda: on_input(
        (4,),
        "float32",
        embedded(L.Discretization([-1, -0.2, 0, 0.5])),
        *(L.Discretization([-0.5, 0.3], output_mode=mode) for mode in ("one_hot", "multi_hot", "count")),
    ),
    "hashing": lambda: on_input(
        (4,),
        "int64",
        embedded(L.Hashing(VOCABULARY)),
        L.Hashing(7, mask_value=3, output_mode="count"),
        L.Hashing(5, salt=(1, 2), output_mode="multi_hot"),
    ),
    "channels_first_convnet": lambda: stack(
        (3, 7, 5), L.Conv2D(5, 3, padding="same", **FIRST), bn(axis=1), L.MaxPooling2D(**FIRST), L.Flatten(**FIRST)
    ),
    "channels_first_others": lambda: stack(
        (3, 3, 3),
        *(L.ZeroPadding2D(1, **FIRST), L.UpSampling2D((2, 1), **FIRST), L.AveragePooling2D(3, 2, **FIRST)),
        *(L.Activation("tanh"), L.GlobalAveragePooling2D(**FIRST)),
    ),
    "regularizers_weights": lambda: stack(
        VECTOR,
        L.Dense(5, "tanh", kernel_regularizer="l2", bias_regularizer=regularizers.L1(0.05)),
        L.Dense(3, kernel_regularizer=regularizers.L1L2(0.02, 0.1)),
        L.Dense(5, kernel_regularizer=regularizers.OrthogonalRegularizer(0.3)),
    ),
    "regularizers_activity": lambda: stack(
        VECTOR, L.Dense(3, "tanh", activity_regularizer=regularizers.L2(0.05)), L.ActivityRegularization(l1=0.03)
    ),
    "regularizers_shared_layer": lambda: graph(
        [VECTOR], twice(L.Dense(5, kernel_regularizer=regularizers.L2(0.1)), L.Activation("tanh"))
    ),
    "constraints": lambda: stack(
        VECTOR,
        L.Dense(5, "tanh", kernel_constraint=constraints.MaxNorm(0.8), bias_constraint="non_neg"),
        L.Dense(5, "tanh", kernel_constraint=constraints.UnitNorm(axis=1)),
        L.Dense(3, kernel_constraint=constraints.MinMaxNorm(0.9, 1.1, rate=0.5)),
    ),
    "ops_arithmetic": lambda: graph([VECTOR, VECTOR], lambda x, y: (x * 2 + y) / 3.0 - (1.0 - x) * -y),
    "ops_reductions": lambda: fan(
        STEPS,
        lambda x: ops.mean(x, axis=1),
        lambda x: x - ops.max(x, axis=-1, keepdims=True),
        lambda x: ops.sum(ops.square(x), axis=(1, 2), keepdims=True) * 0.1,
    ),
    "ops_slicing": lambda: fan(STEPS, lambda x: x[:, 0], lambda x: x[:, 1:-1, ::2], lambda x: x[..., -1:]),
    "ops_shapes": lambda: graph(
        [STEPS],
        lambda x: ops.expand_dims(ops.concatenate([ops.transpose(x, (0, 2, 1)), ops.reshape(x, (-1, 3, 5))], 1), 1),
    ),
    "ops_functions": lambda: graph(
        [STEPS],
        lambda x: ops.matmul(
            ops.softmax(x), ops.transpose(ops.log(ops.exp(ops.tanh(x)) + ops.sqrt(x**2 + 1.0)), (0, 2, 1))
        ),
    ),
}

EVERY = {"return_sequences": True}

SEQUENCE: dict[str, Callable[[], Case]] = {
    "simple_rnn": lambda: stack(STEPS, L.SimpleRNN(5, **EVERY), L.SimpleRNN(3, "relu", go_backwards=True)),
    "lstm": lambda: stack(STEPS, L.LSTM(5)),
    "lstm_sequences_adam": lambda: stack(STEPS, L.LSTM(17, **EVERY), L.Dense(3), optimizer=Adam(0.01, epsilon=1e-4)),
    "lstm_options": lambda: stack(
        STEPS, L.LSTM(3, "softsign", "hard_sigmoid", use_bias=False, go_backwards=True, unroll=True, **EVERY)
    ),
    "lstm_return_state": lambda: graph([STEPS], lambda x: list(L.LSTM(3, return_state=True, **EVERY)(x))),
    "lstm_initial_state": lambda: graph([STEPS, (3, 2)], encoder_decoder),
    "lstm_unknown_length": lambda: stack((None, 3), L.LSTM(3, **EVERY)),
    "lstm_dropout_inference": lambda: stack(STEPS, L.LSTM(3, dropout=0.3, recurrent_dropout=0.3), epochs=0),
    "gru": lambda: stack(STEPS, L.GRU(5, **EVERY)),
    "gru_reset_before": lambda: stack(STEPS, L.GRU(5, reset_after=False, go_backwards=True)),
    "gru_states": lambda: graph(
        [STEPS, (5,)], lambda x, h: list(L.GRU(5, return_state=True, **EVERY)(x, initial_state=h))
    ),
    "bidirectional_lstm": lambda: stack(STEPS, L.Bidirectional(L.LSTM(3, **EVERY)), optimizer=SGD(0.1, momentum=0.5)),
    "bidirectional_merge_modes": lambda: fan(
        (3, 3), *(L.Bidirectional(L.SimpleRNN(3), merge_mode=mode) for mode in ("sum", "mul", "ave"))
    ),
    "bidirectional_return_state": lambda: graph(
        [STEPS], lambda x: list(L.Bidirectional(L.GRU(3, return_state=True))(x))
    ),
    "stacked_cells": lambda: stack(STEPS, L.RNN([L.LSTMCell(5), L.GRUCell(3), L.SimpleRNNCell(2)], **EVERY)),
    "mask_zero_lstm": lambda: tokens(L.LSTM(5)),
    "mask_zero_bidirectional": lambda: tokens(L.Bidirectional(L.GRU(3, **EVERY))),
    "mask_zero_pooling": lambda: tokens(L.GlobalAveragePooling1D()),
    "mask_zero_loss": lambda: tokens(
        lambda x: chain(x, L.GRU(5, **EVERY), L.Dense(3, "softmax")), loss=SCCE, y="sparse", metrics=["accuracy"]
    ),
    "mask_zero_attention": lambda: tokens(lambda x: L.GlobalAveragePooling1D()(L.MultiHeadAttention(2, 3)(x, x))),
    "masking_holes": lambda: masked(L.LSTM(3, **EVERY), L.GRU(3, go_backwards=True)),
    "masking_loss_step_weights": lambda: masked(L.SimpleRNN(3, **EVERY), weight_rank=2),
    "masking_batchnorm": lambda: masked(bn(), x="padded"),
    "time_distributed": lambda: stack(
        (3, 5, 3, 2), L.TimeDistributed(L.Conv2D(3, 3)), L.TimeDistributed(L.Flatten()), L.TimeDistributed(L.Dense(3))
    ),
    "multi_head_self": lambda: graph([STEPS], lambda x: L.MultiHeadAttention(3, 5)(x, x), optimizer=SGD(0.2)),
    "multi_head_cross": lambda: graph(
        [STEPS, (7, 2), (7, 5)],
        L.MultiHeadAttention(2, 3, value_dim=5, output_shape=7, use_bias=False),
        optimizer=SGD(0.2),
    ),
    "multi_head_scores": lambda: graph(
        [STEPS],
        lambda x: list(L.MultiHeadAttention(2, 3)(x, x, return_attention_scores=True)),
        optimizer=SGD(0.2),
    ),
    "multi_head_options": lambda: fan(
        STEPS,
        lambda x: L.MultiHeadAttention(2, 3, output_shape=(2, 2), sliding_window=2, use_gate=True)(x, x),
        lambda x: L.MultiHeadAttention(2, 2, activity_regularizer="l2", **penalized("kernel", "bias"))(x, x),
        lambda x: L.GroupQueryAttention(2, 2, 1, sliding_window=3, use_gate=True)(x, x, use_causal_mask=True),
    ),
    "multi_head_axes": lambda: graph(
        [(2, 4, 3)],
        lambda x: [
            L.MultiHeadAttention(2, 3)(x, x),
            L.MultiHeadAttention(2, 3, attention_axes=2)(x, x),
            L.MultiHeadAttention(2, 3, attention_axes=-3)(x, x),
        ],
    ),
    "masking_multi_head": lambda: masked_pair(
        lambda q, v: L.MultiHeadAttention(2, 3)(q, v, use_causal_mask=True), optimizer=SGD(0.2)
    ),
    "masking_multi_head_dropout": lambda: masked_pair(L.GroupQueryAttention(3, 2, 1, dropout=0.5), epochs=0),
    "masking_attention": lambda: masked_pair(lambda q, v: [L.Attention()([q, v]), L.AdditiveAttention()([q, v])]),
    "masking_merges": lambda: masked_pair(
        lambda a, b: [
            merge([a, b]) for merge in (L.Average(), L.Multiply(), L.Maximum(), L.Concatenate(), L.Concatenate(axis=1))
        ]
    ),
    "masking_transformer": lambda: tokens(transformer),
    "group_query_attention": lambda: graph(
        [STEPS], lambda x: L.GroupQueryAttention(3, 4, 2)(x, x, use_causal_mask=True), optimizer=SGD(0.2)
    ),
    "attention": lambda: graph(
        [STEPS, (7, 3)],
        lambda q, v: [
            L.Attention(use_scale=True)([q, v]),
            L.Attention(score_mode="concat")([q, q], use_causal_mask=True),
        ],
    ),
    "additive_attention": lambda: graph([STEPS, (7, 2), (7, 3)], lambda *qvk: L.AdditiveAttention()(list(qvk))),
    "conv_lstm2d": lambda: stack((3, 5, 3, 2), L.ConvLSTM2D(2, 3, padding="same", **EVERY), optimizer=SGD(0.2)),
    "conv_lstm2d_strides": lambda: stack((3, 5, 5, 2), L.ConvLSTM2D(3, (3, 2), 2), optimizer=SGD(0.2)),
    "transformer_block": lambda: tokens(
        transformer, mask=False, loss=losses.SparseCategoricalCrossentropy(True), y="sparse", metrics=["accuracy"]
    ),
}

TRAINING: dict[str, Callable[[], Case]] = {
    "adadelta": lambda: trained_by(optimizers.Adadelta(1.0, rho=0.8, epsilon=1e-4)),
    "adafactor": lambda: trained_by(optimizers.Adafactor(0.05)),
    "adagrad": lambda: trained_by(optimizers.Adagrad(0.1)),
    "adam_amsgrad": lambda: trained_by(Adam(0.05, beta_2=0.6, amsgrad=True)),
    "adam_saved_state": lambda: trained_by(Adam(0.02), pretrained=True),
    "adamax": lambda: trained_by(optimizers.Adamax(0.03, beta_2=0.8)),
    "adamw": lambda: trained_by(optimizers.AdamW(0.02, weight_decay=0.3)),
    "ftrl": lambda: trained_by(optimizers.Ftrl(0.3, -0.5, 0.1, 0.01, 0.05, 0.02, beta=0.1)),
    "lamb": lambda: trained_by(optimizers.Lamb(0.03)),
    "lion": lambda: trained_by(optimizers.Lion(0.01)),
    "muon": lambda: trained_by(optimizers.Muon(0.02)),
    "nadam": lambda: trained_by(optimizers.Nadam(0.02)),
    "rmsprop": lambda: trained_by(optimizers.RMSprop(0.01)),
    "rmsprop_centered": lambda: trained_by(optimizers.RMSprop(0.01, 0.8, momentum=0.7, epsilon=1e-3, centered=True)),
    "weight_decay": lambda: trained_by(SGD(0.05, momentum=0.5, weight_decay=0.3)),
    "clipnorm": lambda: trained_by(SGD(0.1, clipnorm=0.5)),
    "global_clipnorm": lambda: trained_by(SGD(0.1, global_clipnorm=1.2)),
    "clipvalue": lambda: trained_by(Adam(0.02, clipvalue=0.1)),
    "ema": lambda: trained_by(SGD(0.1, use_ema=True, ema_momentum=0.7)),
    "ema_overwrite": lambda: trained_by(Adam(0.02, use_ema=True, ema_momentum=0.7, ema_overwrite_frequency=4)),
    "gradient_accumulation": lambda: trained_by(Adam(0.03, gradient_accumulation_steps=2)),
    "schedule_exponential": lambda: trained_by(SGD(schedules.ExponentialDecay(0.1, 4, 0.5))),
    "schedule_inverse_time": lambda: trained_by(SGD(schedules.InverseTimeDecay(0.1, 2, 0.5, staircase=True))),
    "schedule_piecewise": lambda: trained_by(SGD(schedules.PiecewiseConstantDecay([2, 5], [0.1, 0.05, 0.01]))),
    "schedule_polynomial": lambda: trained_by(SGD(schedules.PolynomialDecay(0.1, 4, 0.01, power=2.0, cycle=True))),
    "schedule_cosine_warmup": lambda: trained_by(
        Adam(schedules.CosineDecay(0.005, 4, alpha=0.1, warmup_target=0.04, warmup_steps=3))
    ),
    "schedule_cosine_restarts": lambda: trained_by(SGD(schedules.CosineDecayRestarts(0.1, 2.5, m_mul=0.7, alpha=0.1))),
    "losses_regression": lambda: heads(None, "real", "mae", losses.Huber(0.7), "log_cosh", "cosine_similarity"),
    "losses_positive": lambda: heads("softplus", "positive", "mape", "msle", "poisson", loss_weights=[0.01, 1.0, 1.0]),
    "losses_hinge": lambda: heads(None, ["sign", "binary", "one_hot"], "hinge", "squared_hinge", "categorical_hinge"),
    "losses_overlap": lambda: heads("sigmoid", "binary", losses.Dice(), losses.Tversky(0.3, 0.7), optimizer=SGD(0.3)),
    "kl_divergence": lambda: scored(5, "softmax", "kl_divergence", "soft"),
    "binary_smoothing_focal": lambda: heads(
        "sigmoid",
        "binary",
        losses.BinaryCrossentropy(label_smoothing=0.2),
        losses.BinaryFocalCrossentropy(apply_class_balancing=True, alpha=0.3, gamma=1.5),
    ),
    "categorical_smoothing_focal": lambda: heads(
        "softmax", "one_hot", losses.CategoricalCrossentropy(label_smoothing=0.2), losses.CategoricalFocalCrossentropy()
    ),
    "crossentropy_unnormalized": lambda: scored(5, "softplus", CCE, "one_hot"),
    "crossentropy_clipped": lambda: stack(VECTOR, L.ReLU(), L.Rescaling(0.9, 1e-9), loss=CCE, y="one_hot", epochs=0),
    "sparse_ignore_class": lambda: stack(
        STEPS, L.Dense(5), loss=losses.SparseCategoricalCrossentropy(True, ignore_class=-1), y="sparse_ignored"
    ),
    "loss_reductions": lambda: heads(
        None,
        "real",
        *(losses.MeanSquaredError(reduction=kind) for kind in ("sum", "mean", "mean_with_sample_weight")),
        weight_rank=1,
        optimizer=SGD(0.01),
    ),
    "metrics_regression": lambda: scored(
        3,
        None,
        "mse",
        "real",
        "mae",
        "mse",
        metrics.RootMeanSquaredError(),
        metrics.CosineSimilarity(),
        metrics.LogCoshError(),
    ),
    "metrics_positive": lambda: scored(3, "softplus", "mse", "positive", "mape", "msle", metrics.Poisson()),
    "metrics_r2": lambda: scored(
        3, None, "mse", "real", metrics.R2Score(), metrics.R2Score("variance_weighted_average", 2, name="adjusted")
    ),
    "metrics_confusion": lambda: scored(
        1,
        "sigmoid",
        BCE,
        "binary",
        metrics.Precision(),
        metrics.Recall(0.4),
        metrics.BinaryAccuracy(threshold=0.6),
        metrics.TruePositives(),
        metrics.TrueNegatives(),
        metrics.FalsePositives(),
        metrics.FalseNegatives(),
        metrics.BinaryCrossentropy(),
    ),
    "metrics_auc": lambda: scored(
        3,
        "sigmoid",
        BCE,
        "binary",
        metrics.AUC(),
        metrics.AUC(17, "PR", name="pr"),
        metrics.AUC(multi_label=True, num_labels=3, name="labels"),
    ),
    "metrics_f_scores": lambda: scored(
        3,
        "softmax",
        CCE,
        "one_hot",
        metrics.F1Score("macro"),
        metrics.F1Score("micro", 0.3, name="micro"),
        metrics.FBetaScore("weighted", 2.0),
    ),
    "metrics_categorical": lambda: scored(
        5,
        "softmax",
        CCE,
        "one_hot",
        "acc",
        metrics.TopKCategoricalAccuracy(2),
        metrics.CategoricalCrossentropy(),
        metrics.KLDivergence(),
    ),
    "metrics_sparse": lambda: scored(
        5,
        "softmax",
        SCCE,
        "sparse",
        "sparse_categorical_accuracy",
        metrics.SparseTopKCategoricalAccuracy(3),
        metrics.MeanIoU(5, sparse_y_pred=False),
    ),
    "sample_weights": lambda: scored(
        3,
        "softmax",
        SCCE,
        "sparse",
        "accuracy",
        weighted_metrics=[metrics.SparseCategoricalAccuracy("weighted")],
        weight_rank=1,
    ),
    "sample_weights_steps": lambda: stack(STEPS, L.Dense(2), weighted_metrics=["mae"], weight_rank=2),
    "multi_io_lists": lambda: graph(
        [VECTOR, (3,)],
        two_heads,
        loss=["mse", SCCE],
        loss_weights=[0.3, 2.0],
        metrics=[["mae"], ["accuracy"]],
        y=["real", "sparse"],
        validation=True,
    ),
    "multi_io_by_name": lambda: graph(
        [VECTOR, (3,)],
        two_heads,
        loss={"price": "mae", "kind": CCE},
        loss_weights={"price": 1.5, "kind": 0.5},
        metrics={"kind": ["accuracy"]},
        y=["real", "one_hot"],
    ),
}


def legacy(shapes: Sequence[Shape], body: Callable[..., Any], dtype: str = "float32", **options: Any) -> Case:
    """A Keras 2 model. `body(tf_keras, *inputs)` gives the outputs; with `sequential`, `body(layers)` a list."""
    import tf_keras

    tf_keras.backend.clear_session()
    if options.pop("sequential", False):
        model = tf_keras.Sequential([tf_keras.layers.InputLayer(shapes[0], dtype=dtype), *body(tf_keras.layers)])
    else:
        inputs = [tf_keras.Input(shape, dtype=dtype) for shape in shapes]
        model = tf_keras.Model(inputs, body(tf_keras, *inputs))
    return Case(model, **{"optimizer": "sgd", "epochs": 0, **options})


def legacy_stack(shape: Shape, layers: Callable[[Any], list[Any]], **options: Any) -> Case:
    return legacy([shape], layers, sequential=True, **options)


def legacy_inner(k: Any) -> Any:
    x = k.Input(VECTOR)
    return k.Model(x, chain(x, k.layers.Dense(5, "tanh"), k.layers.BatchNormalization(), k.layers.Dense(5)))


def legacy_mobile(k: Any, x: Tensor) -> Tensor:
    n = k.layers
    y = chain(x, n.ZeroPadding2D(1), n.DepthwiseConv2D(3), n.BatchNormalization(), n.ReLU(6.0), n.SeparableConv2D(3, 1))
    return chain(n.Add()([x, y]), n.LeakyReLU(0.1), n.Conv2DTranspose(2, 3, 2), n.GlobalAveragePooling2D())


def legacy_masked_merges(k: Any, ids: Tensor) -> Tensor:
    """Keras 2 keeps a mask that only one input of a merge has."""
    n = k.layers
    words, plain = n.Embedding(VOCABULARY, 3, mask_zero=True)(ids), n.Embedding(VOCABULARY, 3)(ids)
    x = n.Add()([words, plain])
    x = n.Multiply()([x, n.MultiHeadAttention(2, 3)(x, x)])
    return n.GRU(3)(n.Concatenate()([x, plain]))


LEGACY: dict[str, Callable[[], Case]] = {
    "masked_merges": lambda: legacy([(5,)], legacy_masked_merges, dtype="int32", x="padded"),
    "mlp": lambda: legacy_stack(
        VECTOR, lambda n: [n.Dense(7, "relu", kernel_regularizer="l2"), n.Dropout(0.5), n.Dense(3)], metrics=["mae"]
    ),
    "convnet_trained": lambda: legacy_stack(
        IMAGE,
        lambda n: [n.Conv2D(5, 3), n.BatchNormalization(), n.ReLU(), n.MaxPool2D(), n.Flatten(), n.Dense(3, "softmax")],
        optimizer="adam",
        loss=SCCE,
        y="sparse",
        metrics=["accuracy"],
        pretrained=True,
        epochs=2,
    ),
    "mobile_block": lambda: legacy([IMAGE], legacy_mobile),
    "nested": lambda: legacy([VECTOR], lambda k, x: chain(x, k.layers.Dense(5), legacy_inner(k), k.layers.Dense(3))),
    "nested_called_twice": lambda: legacy(
        [VECTOR], lambda k, x: twice(legacy_inner(k), k.Sequential([k.layers.Dense(5, "tanh", input_shape=VECTOR)]))(x)
    ),
    "shared": lambda: legacy([VECTOR, VECTOR], lambda k, *xs: k.layers.Subtract()(list(map(k.layers.Dense(3), xs)))),
    "lstm_masked": lambda: legacy_stack(
        (5,),
        lambda n: [n.Embedding(VOCABULARY, 3, mask_zero=True), n.LSTM(5), n.Dense(1, "sigmoid")],
        dtype="int32",
        x="padded",
        loss=BCE,
        y="binary",
        metrics=["accuracy"],
    ),
    "bidirectional_gru": lambda: legacy_stack(
        STEPS, lambda n: [n.Bidirectional(n.GRU(3, **EVERY)), n.TimeDistributed(n.Dense(2))]
    ),
    "attention": lambda: legacy(
        [STEPS], lambda k, x: k.layers.LayerNormalization()(k.layers.MultiHeadAttention(2, 3)(x, x))
    ),
    "op_lambda": lambda: legacy([VECTOR], lambda k, x: k.layers.Dense(3)(x + k.layers.Dense(5, "relu")(x) * 0.5)),
    "hard_sigmoid": lambda: legacy_stack(VECTOR, lambda n: [n.Dense(5, "hard_sigmoid"), n.Dense(3, "swish")], x="wide"),
    "multi_output": lambda: legacy(
        [VECTOR],
        lambda k, x: [k.layers.Dense(1, name="price")(x), k.layers.Dense(3, "softmax", name="kind")(x)],
        loss=["mse", CCE],
        loss_weights=[0.3, 2.0],
        y=["real", "one_hot"],
    ),
}

GROUPS = {
    "core": CORE,
    "updates": UPDATES,
    "layers": LAYERS,
    "sequence": SEQUENCE,
    "training": TRAINING,
    "legacy": LEGACY,
}
