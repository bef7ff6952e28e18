# Each client keeps all that it can: statistics, carried state and a loss scale.
seed: 3
model:
  input: {shape: [6], batch_size: 4}
  layers:
    - BatchNormalization: {momentum: 0.5}
    - Reshape: {target_shape: [2, 3]}
    - SimpleRNN: {units: 3, stateful: true}
    - Dense: {units: 3, activation: softmax}
compile:
  optimizer: {LossScaleOptimizer: {inner_optimizer: {SGD: {learning_rate: 0.1}}, dynamic_growth_steps: 4}}
  loss: sparse_categorical_crossentropy
data:
  train: {x: x.npy, y: y.npy}
fit: {batch_size: 4, checkpoint_every: 3}
federated: {rounds: 5, clients: 4, clients_per_round: 3, conditional_state: local}
