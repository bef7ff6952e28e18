#pragma once

#include <lamina/graph/internal/onnx.h>

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// A table's raw columns as the inputs of an ONNX file, and their encoding in ops. It computes what data/feature_rows.h
/// does outside the graph.
class OnnxColumns {
 public:
  /// `input` is the model's input that takes the encoded columns.
  OnnxColumns(const Model& model, const Encoding& encoding, Spec input);

  OnnxInput input_of(const ColumnEncoding& column) const;
  /// A category comes as the number that `input_of` gives its string.
  Spec spec_of(const ColumnEncoding& column) const;
  /// Takes a tensor for each of the encoding's features.
  Tensor encoded(const Tensors& raw) const;

 private:
  Tensor encoded_ids(const Tensors& raw) const;
  Tensor checked_ids(const Tensor& numbers) const;
  Tensor read_numbers(const Tensors& raw) const;
  Tensor sampled(const Tensor& columns) const;

  const Model& model_;
  const Encoding& encoding_;
  Spec input_;
  /// Whether the model tells whole numbers apart, and whether it takes nothing else.
  bool takes_ids_, takes_only_ids_;
};

}  // namespace lamina::detail
