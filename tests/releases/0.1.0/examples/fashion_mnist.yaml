# A convnet with batch normalization on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017).
# The four files are those of Debian's package dataset-fashion-mnist.
seed: 7
model:
  input: {shape: [28, 28, 1]}
  layers:
    - Rescaling: {scale: 0.00392156862745098}  # the model takes raw pixels, 0 to 255
    - Conv2D: {filters: 32, kernel_size: 3, padding: same, use_bias: false}
    - BatchNormalization: {momentum: 0.9}
    - ReLU
    - MaxPooling2D
    - Conv2D: {filters: 64, kernel_size: 3, padding: same, use_bias: false}
    - BatchNormalization: {momentum: 0.9}
    - ReLU
    - MaxPooling2D
    - Flatten
    - Dropout: {rate: 0.3}
    - Dense: {units: 128, use_bias: false}
    - BatchNormalization: {momentum: 0.9}
    - ReLU
    - Dropout: {rate: 0.3}
    - Dense: {units: 10, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 1e-3}}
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
  epochs: 10
  batch_size: 128
