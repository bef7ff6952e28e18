# A small GPT that learns from scratch to write fortunes, byte by byte. ./prepare writes the table.
seed: 7
model:
  layers:
    - ReversibleEmbedding: {input_dim: 256, output_dim: 128, name: bytes}
    - TransformerDecoder: &block {intermediate_dim: 384, num_heads: 4, rotary: true, normalize_first: true}
    - TransformerDecoder: *block
    - TransformerDecoder: *block
    - LayerNormalization
    - Reuse: {layer: bytes, call: {reverse: true}}
compile:
  optimizer:
    AdamW:
      learning_rate: {CosineDecay: {initial_learning_rate: 0, warmup_target: 4e-3, warmup_steps: 100, decay_steps: 2300}}
      global_clipnorm: 1
data:
  train: {csv: fortunes.csv, text: fortune, length: 128, split: random}
fit: {epochs: 3, batch_size: 24, validation_split: 0.05}
