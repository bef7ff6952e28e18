#pragma once

// Weights are right only for data that is numbered and scaled as in their training. So the vocabularies and the
// encoding go wherever the weights go.

#include "run/saving/layer_weights.h"

namespace lamina::detail {

/// For a file without an architecture, which would hold them. Their paths in it begin with `folder`.
void add_vocabularies_to(io::ModelFile& file, const Layer& root, const std::string& folder = "");
/// The reverse, for a file whose paths are just those of `root`.
void add_vocabularies_from(Restoration& restoration, const io::ModelFile& file, const Layer& root,
                           const std::string& folder);

/// The arguments of the file's one lookup layer of this name, or else of this class. Null if it has no such vocabulary.
const Config* saved_lookup_for(const Layer& lookup, const io::ModelFile& file);

/// Adds what belongs to the weights that are `loaded`: vocabularies, tokenizers, and the file's attachments. Refuses
/// weights for tokens whose numbers are not known.
void add_data_meaning(Restoration& restoration, const Model& model, const io::ModelFile& file,
                      const LoadedLayers& loaded);

}  // namespace lamina::detail
