#pragma once

#include <lamina/graph/op.h>

namespace lamina::prim {

/// The sparse cross-entropy of `logits = x · table * scales + bias`, for so many classes that the logits of all rows
/// must not be held at once.
///
/// (x, counts, labels, table, scales?, bias?, dloss?) -> (loss, likeliest, dx?, dtable?, dbias?)
///
/// `x` and `dx` are floats (…, depth). The bool `counts`, the int32 `labels` and `likeliest`, `loss` and `dloss` have
/// the shape (…). A row that does not count is read in none of the inputs, and is zero in all outputs.
struct ProjectedCrossEntropy {
  static constexpr auto name = "projected_cross_entropy";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  enum Input : uint8_t { x, counts, labels, table };
  enum Output : uint8_t { loss, likeliest, dx, dtable };
  /// The table is (depth, classes), or `transposed` (classes, depth), of the type of `x`, of 16-bit floats or of int8.
  /// `scales` and `bias` have a float for each class. With `gives_dx`, the last input is `dloss`. The other gradients
  /// need `gives_dx`.
  LAMINA_OPTIONS((bool, transposed, false), (bool, has_scales, false), (bool, has_bias, false), (bool, gives_dx, false),
                 (bool, gives_dtable, false), (bool, gives_dbias, false))
  Specs infer(const Specs& inputs) const;
  /// Nothing where the decomposition is to be differentiated.
  std::optional<Tensors> vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;

  size_t bias_input() const { return table + (has_scales ? 2 : 1); }
};

}  // namespace lamina::prim
