# A small convnet on a folder of PNG files: 3,000 pictures of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), which
# ./prepare writes from Debian's package dataset-fashion-mnist.
seed: 7
model:
  layers:
    - Normalization  # adapts to the training pictures
    - Conv2D: {filters: 16, kernel_size: 3, strides: 2, activation: relu}
    - Conv2D: {filters: 32, kernel_size: 3, strides: 2, activation: relu}
    - Flatten
    - Dense: {units: 10, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 3e-3}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train: {images: clothes, size: [28, 28], color: gray}
fit:
  epochs: 5
  validation_split: 0.2
