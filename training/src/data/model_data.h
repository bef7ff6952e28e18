#pragma once

// From an open source to a model's checked dataset.

#include "core/base/advice.h"
#include "data/samples.h"

namespace lamina::detail {

/// Errors name the source's path.
std::unique_ptr<Samples> open_source(const std::string& path, const Encoding& encoding, Purpose purpose);
/// For other data than the model was trained on.
std::unique_ptr<Samples> open_for(const Model& model, const Source& source, Purpose purpose);

/// Whether a layer tells apart whole numbers that float32 does not.
bool looks_up_ids(const Layer& layer);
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
/// All of a source, for `evaluate` or `predict`.
Dataset load_source(const Model& model, const Source& source, Purpose purpose, Advice& advice);

/// The inputs for one file's bytes, in the types that the model takes.
Tensors encode_content(const Model& model, std::string_view content, Advice& advice);

/// Nothing for the source of an array. Else it is a table, a folder, a picture, or a YAML map such as `{csv: a.csv}`.
std::optional<Source> source_named(const Model& model, const std::vector<std::string>& x);
/// Opens that source for predicting, or gives null. `x` may also be several pictures, texts or folders of them.
std::unique_ptr<Samples> open_named(const Model& model, const std::vector<std::string>& x);
/// `x` with a path in the place of each YAML map.
std::vector<std::string> paths_named(const Model& model, const std::vector<std::string>& x);

}  // namespace lamina::detail
