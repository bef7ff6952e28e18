# The temperature six hours ahead, from the last day's. The data is NOAA's for Seattle, by the hour, in degrees
# Fahrenheit and in the public domain, from Debian's package python3-vega-datasets.
seed: 7
model:
  layers:
    - GRU: {units: 16}
    - Dense: {units: 1}
compile:
  optimizer: {Adam: {learning_rate: 5e-3}}
  loss: mse
  metrics: [mae]
data:
  train:
    csv: /usr/lib/python3/dist-packages/vega_datasets/_data/seattle-temps.csv
    target: temp
    window: {length: 24, horizon: 6}
fit:
  epochs: 5
  batch_size: 64
  validation_split: 0.2
