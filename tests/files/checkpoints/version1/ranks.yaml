# For two ranks, each of which has its own carried state.
seed: 3
model:
  input: {shape: [6], batch_size: 4}
  layers:
    - Reshape: {target_shape: [2, 3]}
    - LSTM: {units: 3, stateful: true}
    - Dense: {units: 3, activation: softmax}
compile: {optimizer: {SGD: {learning_rate: 0.2, momentum: 0.5}}, loss: sparse_categorical_crossentropy}
data:
  train: {x: x.npy, y: y.npy}
fit: {epochs: 3, batch_size: 8, checkpoint_every: 17}
