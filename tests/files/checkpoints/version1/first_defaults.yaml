# The first release put merged keys last, so `label` is the first input. It never trained `positions`, and it flipped
# pictures without their targets.
seed: 5
x-values: &values {values: {shape: [6]}}
model:
  inputs: {<<: *values, label: {shape: [1]}}
  layers:
    - Embedding: {input_dim: 1, output_dim: 6, name: positions, inputs: [{value: [0], dtype: int32}]}
    - Add: {inputs: [values, label, positions]}
    - Reshape: {target_shape: [2, 3, 1]}
    - RandomFlip
    - Conv2D: {filters: 1, kernel_size: 1}
    - Flatten
compile: {optimizer: adam, loss: mse}
data: {train: {x: [y.npy, x.npy], y: x.npy}}
fit: {epochs: 3, batch_size: 8, checkpoint_every: 7}
