# A text classifier with two GRUs.
# steps: 12
model:
  input: {shape: [80], dtype: int32}
  layers:
    - Embedding: {input_dim: 5000, output_dim: 100}
    - GRU: {units: 150, return_sequences: true}
    - GRU: {units: 96}
    - Dense: {units: 5}
compile:
  optimizer: adam
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 50
