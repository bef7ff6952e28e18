#pragma once

// From a path or a name on the command line to an open source.

#include "core/base/advice.h"
#include "data/samples.h"

namespace lamina::detail {

/// The model's own encoding, adjusted to this source, or else one that needs no statistics.
Encoding encoding_for(const Model& model, const Source& source);

/// Errors name the source's path.
std::unique_ptr<Samples> open_source(const std::string& path, const Encoding& encoding, Purpose purpose);
/// For other data than the model was trained on.
std::unique_ptr<Samples> open_for(const Model& model, const Source& source, Purpose purpose);
/// All of a source, for `evaluate` or `predict`.
Dataset load_source(const Model& model, const Source& source, Purpose purpose, Advice& advice);

/// Nothing for the source of an array. Else it is a table, a folder, a picture, or a YAML map such as `{csv: a.csv}`.
std::optional<Source> source_named(const Model& model, const std::vector<std::string>& x);
/// Opens that source for predicting, or gives null. `x` may also be several pictures, texts or folders of them.
std::unique_ptr<Samples> open_named(const Model& model, const std::vector<std::string>& x);
/// `x` with a path in the place of each YAML map.
std::vector<std::string> paths_named(const Model& model, const std::vector<std::string>& x);

}  // namespace lamina::detail
