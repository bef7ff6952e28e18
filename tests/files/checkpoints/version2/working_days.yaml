seed: 1
model: {layers: [Flatten, Dense: {units: 1}]}
compile: {optimizer: adam, loss: mse}
data: {train: {csv: days.csv, target: y, window: {length: 3, horizon: 2}}}
fit: {epochs: 3, batch_size: 8, validation_split: 0.3}
