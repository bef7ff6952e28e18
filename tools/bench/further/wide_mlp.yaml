# A perceptron whose weights outgrow the cache.
# steps: 24
model:
  input: {shape: [1024]}
  layers:
    - Dense: {units: 2048, activation: relu}
    - Dense: {units: 1024, activation: relu}
    - Dense: {units: 100}
compile:
  optimizer: adam
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 256
