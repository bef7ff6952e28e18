# The topic of a fortune cookie. The texts are those of Debian's package fortunes; ./prepare lays them out.
seed: 7
model:
  layers:
    - TextVectorization: {max_tokens: 8000, output_sequence_length: 60}
    - Embedding: {input_dim: 8000, output_dim: 16, mask_zero: true}
    - GlobalAveragePooling1D
    - Dense: {units: 4, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 1e-2}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train: {texts: fortunes}
fit:
  epochs: 4
  validation_split: 0.2
