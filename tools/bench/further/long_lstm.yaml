# An LSTM over a long series, in small batches.
# steps: 8
model:
  input: {shape: [400, 14]}
  layers:
    - LSTM: {units: 200}
    - Dense: {units: 6}
compile:
  optimizer: adam
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 16
