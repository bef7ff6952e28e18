# Only .ci/full builds and runs it, since check.py needs Keras.
executable('keras-models', 'models.cpp', dependencies: lamina_dep, build_by_default: false)
