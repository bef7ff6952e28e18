#pragma once

// Ops on packed arrays. Such an array has the live rows of another in its first places, in their order. Their count is
// known only at run time, so its shape has room for as many as there can be.

#include <lamina/graph/op.h>

#include "base/lists.h"
#include "compiler/substitute_op.h"

namespace lamina::cpu {

/// bool (n) -> (the index of each true flag, then -1; for each flag its place among those, or -1; their count).
/// All are int32. At most `capacity` flags may be true.
struct FindRows {
  static constexpr auto name = "find_rows";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((int64_t, capacity, 0))
  Specs infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// (x, int32 indices with one axis) -> those rows of x, and zeros for an index of -1. It packs and unpacks.
struct TakeRows {
  static constexpr auto name = "take_rows";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  static Spec infer(const Specs& inputs);
  static Tensors decompose(const Tensors& inputs);
};

/// (x, count) -> x with zeros after its first `count` rows. It stands before each sum over packed rows.
struct FirstRows {
  static constexpr auto name = "first_rows";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  static Spec infer(const Specs& inputs) { return inputs[0]; }
  static Tensors decompose(const Tensors& inputs);
};

/// (x, key, int32 indices) -> what Dropout does to those rows of an array of `rows` rows. An index of -1 gives zeros.
struct PackedDropout {
  static constexpr auto name = "packed_dropout";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, rate, 0), (int64_t, rows, 0))
  static Spec infer(const Specs& inputs) { return inputs[0]; }
  Tensors decompose(const Tensors& inputs) const;
};

/// Passes int32 labels on. Its kernel refuses one that is no class, and names the row that it has before packing.
struct CheckLabels {
  static constexpr auto name = "check_labels";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((int64_t, classes, 0))
  static Spec infer(const Specs& inputs) { return inputs[0]; }
  static Tensors decompose(const Tensors& inputs) { return inputs; }
};

/// (the op's inputs…, count) -> the op's outputs, from the first `count` rows of the inputs that have rows. The later
/// rows are neither read nor written. An output without rows is a sum over them.
class OnLiveRows final : public detail::SubstituteOp {
 public:
  static constexpr auto op_name = "on_live_rows";

  OnLiveRows(const detail::OpCall& call, detail::Mask in, detail::Mask out)
      : SubstituteOp({call}), op(call.op), input_has_rows(std::move(in)), output_has_rows(std::move(out)) {}

  std::string_view name() const override { return op_name; }
  Effect effect() const override { return Effect::pure; }
  /// A profile shows the attribute `op` before the name.
  Config attributes() const override { return Config::map({{"op", std::string(op->name())}}); }
  Specs infer(const Specs& inputs) const override;
  std::optional<Tensors> decompose(const Tensors& inputs) const override;

  /// The specs of the op's inputs, for this many rows.
  Specs inputs_for(int64_t rows) const;

  OpPtr op;
  detail::Mask input_has_rows, output_has_rows;
};

/// Whether the op is a matrix product, with any epilogue.
bool is_dense_product(const Op& op);

}  // namespace lamina::cpu
