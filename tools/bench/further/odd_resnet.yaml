# Residual blocks of odd widths on pictures of odd sides.
# steps: 8
model:
  input: {shape: [45, 37, 3]}
  layers:
    - Conv2D: {filters: 20, kernel_size: 3, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU: {name: r0}
    - Conv2D: {filters: 20, kernel_size: 3, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU
    - Conv2D: {filters: 20, kernel_size: 3, padding: same, use_bias: false}
    - BatchNormalization: {name: main1}
    - Add: {inputs: [main1, r0]}
    - ReLU
    - Conv2D: {filters: 44, kernel_size: 3, strides: 2, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU: {name: r1}
    - Conv2D: {filters: 44, kernel_size: 3, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU
    - Conv2D: {filters: 44, kernel_size: 3, padding: same, use_bias: false}
    - BatchNormalization: {name: main2}
    - Add: {inputs: [main2, r1]}
    - ReLU
    - Conv2D: {filters: 90, kernel_size: 3, strides: 2, padding: same, use_bias: false}
    - BatchNormalization
    - ReLU
    - GlobalAveragePooling2D
    - Dense: {units: 17}
compile:
  optimizer: {SGD: {learning_rate: 0.01, momentum: 0.9}}
  loss: {SparseCategoricalCrossentropy: {from_logits: true}}
fit:
  batch_size: 30
