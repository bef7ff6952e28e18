# Trains with the layer that snake.cpp adds, on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017):
#   lamina train examples/plugin/snake.yaml --plugin build/examples/snake.so
seed: 7
model:
  input: {shape: [28, 28]}
  layers:
    - Rescaling: {scale: 0.00392156862745098}
    - Flatten
    - Dense: {units: 64}
    - Snake: {frequency: 0.5}
    - Dense: {units: 10, activation: softmax}
compile:
  optimizer: adam
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train:
    x: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation:
    x: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
fit:
  epochs: 2
  batch_size: 128
