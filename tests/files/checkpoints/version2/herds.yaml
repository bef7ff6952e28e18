# A row number, a unit, gaps, dates with the day first, NA as a category, and a standardized target.
seed: 3
model:
  layers: [Dense: {units: 4, activation: tanh}, Dense: {units: 1}]
compile: {optimizer: {Adam: {learning_rate: 0.05}}, loss: mse, metrics: [R2Score]}
data:
  train: {csv: herds.csv, target: milk}
fit: {epochs: 4, batch_size: 4, validation_split: 0.25, checkpoint_every: 19}
