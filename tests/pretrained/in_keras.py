"""Runs a model in Keras 3, with no other package: in_keras.py MODEL X.npy Y.npy."""

import sys

import keras
import numpy as np

model, x, y = sys.argv[1:]
np.save(y, keras.saving.load_model(model).predict(np.load(x), verbose=0))
