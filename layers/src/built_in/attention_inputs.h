#pragma once

#include <lamina/graph/error.h>

#include <vector>

namespace lamina::detail {

/// An attention layer's Specs or Tensors.
template <class Item>
struct AttentionInputs {
  explicit AttentionInputs(const std::vector<Item>& inputs) {
    require(
        inputs.size() == 2 || inputs.size() == 3,
        "it needs the inputs query and value, and takes a key as a third; got {}. For self-attention, give one twice.",
        inputs.size());
    query = inputs[0];
    value = inputs[1];
    key = inputs.back();
  }

  Item query, value, key;
};

}  // namespace lamina::detail
