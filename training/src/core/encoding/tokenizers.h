#pragma once

// Gives layers the tokenizers of pretrained models, and stores them in model files.

#include <lamina/io/internal/keras.h>
#include <lamina/io/internal/tokenizers.h>
#include <lamina/layers/network.h>

namespace lamina::detail {

using SharedTokenizer = std::shared_ptr<const io::Tokenizer>;

/// The name of the call with which a model finds the end of a pair's first text among its ids.
inline constexpr auto separator_search_name = "is_separator";

/// `embedding` is the layer with a vector for each id.
void set_tokenizer(const Layer& embedding, SharedTokenizer tokenizer);
/// What `set_tokenizer` gave this very layer, or null.
SharedTokenizer own_tokenizer(const Layer& layer);
/// The tokenizer whose ids this input of the model takes, or null.
SharedTokenizer tokenizer_of(const Network& model, size_t input);
/// Cuts texts at this many tokens from now on. Refuses a model without a tokenizer.
void set_max_length(const Layer& model, int max_length);

void add_tokenizers_to(io::ModelFile& file, const Layer& model, const std::string& folder = "");
/// The tokenizer of the file's layer at this path, or null.
SharedTokenizer tokenizer_in(const io::ModelFile& file, const std::string& path);
bool has_tokenizer(const io::ModelFile& file);

}  // namespace lamina::detail
