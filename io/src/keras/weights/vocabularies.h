#pragma once

// Where Keras keeps what a TextVectorization or a lookup has adapted to: its vocabulary in the archive's
// assets/LAYER/vocabulary.txt, and its IDF weights in LAYER/vars/idf_weights.

#include "keras/config/model_file.h"
#include "keras/weights/saved_parts.h"

namespace lamina::io {

inline constexpr const char* idf_dataset = "idf_weights";
/// A TextVectorization's inner StringLookup, which has the same IDF weights again.
inline constexpr std::string_view inner_lookup = "/_lookup_layer";

/// Whether the layer at this path of a weights file is one of these, by its class.
bool is_lookup_path(std::string_view path);

/// Puts them into the layers' arguments in Keras's `json`, where lamina has them.
void add_vocabularies(Config& json, const SavedParts& parts, const Weights& weights);

}  // namespace lamina::io
