# The task of pretrained_pictures.yaml, with the same validation stamps, for a convnet that starts from nothing.
seed: 7
model:
  layers:
    - Rescaling: {scale: 0.00392156862745098}
    - RandomFlip: {mode: horizontal}
    - Conv2D: {filters: 32, kernel_size: 3, padding: same, activation: relu}
    - MaxPooling2D
    - Conv2D: {filters: 64, kernel_size: 3, padding: same, activation: relu}
    - MaxPooling2D
    - Conv2D: {filters: 64, kernel_size: 3, padding: same, activation: relu}
    - MaxPooling2D
    - Flatten
    - Dropout: {rate: 0.5}
    - Dense: {units: 8, activation: softmax}
compile:
  optimizer: adam
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train: {images: stamps, size: [64, 64]}
fit:
  epochs: 20
  validation_split: 0.2
