# The topic of a fortune cookie, as in text.yaml, from a frozen MiniLM and a linear head. The first run downloads 91 MB.
seed: 7
model:
  layers:
    - Model: {file: "hf://sentence-transformers/all-MiniLM-L6-v2", name: base, trainable: false}
    - Dense: {units: 4, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 1e-2}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train: {texts: fortunes}
fit:
  epochs: 20
  validation_split: 0.2
