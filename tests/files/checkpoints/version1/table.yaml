# An encoding with class names, class weights, a loss scale, and the metrics and callbacks that version1.weights.h5 lacks.
seed: 3
model:
  layers: [Dense: {units: 4, activation: tanh}, Dense: {units: 3, activation: softmax}]
compile:
  optimizer:
    LossScaleOptimizer:
      inner_optimizer: {Nadam: {learning_rate: 0.05, weight_decay: 0.1, exclude_from_weight_decay: [bias]}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy, MeanIoU: {num_classes: 3, sparse_y_pred: false}]
data:
  train: {csv: birds.csv, target: species, missing: mean}
fit:
  epochs: 4
  batch_size: 4
  validation_split: 0.25
  class_weight: balanced
  checkpoint_every: 15
  callbacks:
    - LearningRateScheduler: {schedule: {ExponentialDecay: {initial_learning_rate: 0.05, decay_steps: 1, decay_rate: 0.8}}}
    - TensorBoard: {log_dir: logs}
