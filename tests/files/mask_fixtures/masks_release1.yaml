# lamina 0.1.0 converted this to masks_release1.keras, and predicted masks_release1.npz from that. Never write them anew.
seed: 1
model:
  input: {shape: [4]}
  layers:
    - Embedding: {input_dim: 4, output_dim: 2, mask_zero: true, embeddings_initializer: he_normal, name: words}
    - MultiHeadAttention: {num_heads: 1, key_dim: 2, inputs: [words, words], name: attention}
    - Add: {inputs: [words, attention], name: residual}
    - GlobalAveragePooling1D: {name: state}
    - GRU: {units: 2, inputs: [residual], call: {initial_state: [state]}, name: decoder}
    - Dense: {units: 2, inputs: [words], name: dense}
    - ops.Negative: {name: bare}
    - Multiply: {inputs: [words, bare], keras2_masks: true}
    - GlobalAveragePooling1D: {name: mean}
  outputs: [decoder, mean]
