# Inverted residual blocks, with 5x5 depthwise kernels and ReLU6.
# steps: 8
model:
  input: {shape: [56, 56, 3]}
  layers:
    - Conv2D: {filters: 24, kernel_size: 3, strides: 2, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU: {max_value: 6, name: stem}
    - Conv2D: {filters: 72, kernel_size: 1, use_bias: false}
    - BatchNormalization
    - ReLU: {max_value: 6}
    - DepthwiseConv2D: {kernel_size: 5, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU: {max_value: 6}
    - Conv2D: {filters: 24, kernel_size: 1, use_bias: false}
    - BatchNormalization: {name: main}
    - Add: {inputs: [main, stem]}
    - Conv2D: {filters: 120, kernel_size: 1, use_bias: false}
    - BatchNormalization
    - ReLU: {max_value: 6}
    - DepthwiseConv2D: {kernel_size: 5, strides: 2, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU: {max_value: 6}
    - Conv2D: {filters: 40, kernel_size: 1, use_bias: false}
    - BatchNormalization
    - GlobalAveragePooling2D
    - Dense: {units: 10}
compile:
  optimizer: adam
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 24
