# A convnet of 5x5 kernels with biases and no batch normalization.
# steps: 12
model:
  input: {shape: [32, 32, 3]}
  layers:
    - Conv2D: {filters: 24, kernel_size: 5, padding: same, activation: relu}
    - MaxPooling2D
    - Conv2D: {filters: 48, kernel_size: 5, padding: same, activation: relu}
    - MaxPooling2D
    - Conv2D: {filters: 64, kernel_size: 5, activation: relu}
    - Flatten
    - Dense: {units: 10}
compile:
  optimizer: adam
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 64
