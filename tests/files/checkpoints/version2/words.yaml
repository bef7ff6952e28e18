# A vocabulary that is stored as a long list, and rows that are sorted by class.
seed: 3
model:
  layers:
    - TextVectorization: {max_tokens: 800}
    - Embedding: {input_dim: 800, output_dim: 1}
    - GlobalAveragePooling1D
    - Dense: {units: 1, activation: sigmoid}
compile: {optimizer: {SGD: {learning_rate: 0.5}}, loss: binary_crossentropy}
data:
  train: {csv: words.csv, text: note, target: mood}
fit: {epochs: 4, batch_size: 4, validation_split: 0.2, checkpoint_every: 19}
