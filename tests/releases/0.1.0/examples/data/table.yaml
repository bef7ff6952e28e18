# A day's kind of weather from its measurements. The data is NOAA's for Seattle, 2012 to 2015, in the public domain,
# from Debian's package python3-vega-datasets.
seed: 7
model:
  layers:
    - Dense: {units: 32, activation: relu}
    - Dense: {units: 5, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 3e-3}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train:
    csv: /usr/lib/python3/dist-packages/vega_datasets/_data/seattle-weather.csv
    target: weather
fit:
  epochs: 20
  validation_split: 0.2
