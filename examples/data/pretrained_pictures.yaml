# What a Tux Paint stamp shows, from a frozen ResNet-18 and a linear head. The stamps are those of Debian's package
# tuxpaint-stamps-default; ./prepare lays them out. The first run downloads 47 MB.
seed: 7
model:
  layers:
    - Model: {file: "hf://timm/resnet18.a1_in1k", output: features, trainable: false, name: base}
    - Dense: {units: 8, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 1e-2}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train: {images: stamps}  # the size, the crop and the scaling are the checkpoint's
fit:
  epochs: 20
  validation_split: 0.2
