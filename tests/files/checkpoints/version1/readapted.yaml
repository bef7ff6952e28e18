seed: 1
model:
  weights: readapted.keras
  layers:
    - TextVectorization: {output_sequence_length: 2}
    - Embedding: {input_dim: 8, output_dim: 4}
    - Flatten
    - Dense: {units: 1, activation: sigmoid}
compile: {optimizer: {Adam: {learning_rate: 0.05}}, loss: bce}
data: {train: {csv: readapted.csv, text: text, target: label}}
fit: {epochs: 4, batch_size: 4}
