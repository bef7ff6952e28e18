# A perceptron in which no size fills a vector.
# steps: 200
model:
  input: {shape: [301]}
  layers:
    - Dense: {units: 333, activation: relu}
    - Dense: {units: 177, activation: gelu}
    - Dropout: {rate: 0.1}
    - Dense: {units: 75, activation: relu}
    - Dense: {units: 13}
compile:
  optimizer: adam
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 100
