# R2Score's sums in the middle of an epoch, and a loss that suits neither its output nor its targets.
seed: 3
model: {layers: [Dense: {units: 1, kernel_initializer: zeros, bias_initializer: {Constant: {value: 0.5}}}]}
compile: {optimizer: {SGD: {learning_rate: 0.001}}, loss: binary_crossentropy, metrics: [R2Score]}
data:
  train: {x: x.npy, y: y.npy}
fit: {epochs: 3, batch_size: 8, checkpoint_every: 17}
