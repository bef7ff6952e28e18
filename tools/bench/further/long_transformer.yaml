# A transformer block over 500 tokens: attention decides.
# steps: 8
model:
  input: {shape: [500], dtype: int32}
  layers:
    - Embedding: {input_dim: 8000, output_dim: 120, name: x}
    - MultiHeadAttention: {num_heads: 5, key_dim: 24, inputs: [x, x], name: attended}
    - Add: {inputs: [x, attended]}
    - LayerNormalization: {name: normal}
    - Dense: {units: 360, activation: gelu}
    - Dense: {units: 120, name: fed}
    - Add: {inputs: [normal, fed]}
    - LayerNormalization
    - GlobalAveragePooling1D
    - Dense: {units: 4}
compile:
  optimizer: adam
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 6
