# For two ranks, whose shares of 4 rows each have their own batch statistics.
seed: 3
model:
  input: {shape: [6]}
  layers:
    - BatchNormalization: {momentum: 0.5}
    - Dense: {units: 3, activation: softmax}
compile: {optimizer: {SGD: {learning_rate: 0.2}}, loss: sparse_categorical_crossentropy}
data:
  train: {x: x.npy, y: y.npy}
fit: {epochs: 3, batch_size: 8, validation_split: 0.2, checkpoint_every: 13}
