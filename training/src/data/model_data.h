#pragma once

// From an open source to a model's checked dataset.

#include "core/base/advice.h"
#include "data/samples.h"

namespace lamina::detail {

/// Whether a layer tells apart whole numbers that float32 does not.
bool looks_up_ids(const Layer& layer);
/// Whether a table's whole numbers must reach the model's input of this type unrounded.
bool takes_ids(const Model& model, DType dtype);
/// Refuses a model whose inputs do not suit the encoding, and gives a Sequential without an input the encoding's.
void build_for(const Model& model, const Encoding& encoding);
bool has_units_for(int64_t classes, Dim units, const Loss& loss);
/// Whether this output's numbers stand for classes.
bool predicts_classes(const Model& model, size_t output);
/// What `predict_file` reads of `x`, where arrays for a table's model hold its encoded numbers. `output`, which the
/// command will write, must be none of the sources.
Dataset inputs_to_predict(const Model& model, const std::vector<std::string>& x, const std::string& output);

/// It is in memory if that takes little, and else made batch by batch.
Dataset dataset_for(const Model& model, const Encoding& encoding, const Examples& examples, const std::string& path,
                    Purpose purpose);

/// The inputs for one file's bytes, in the types that the model takes.
Tensors encode_content(const Model& model, std::string_view content, Advice& advice);

}  // namespace lamina::detail
