#pragma once

// What a family builds its model with. It sees the checkpoint's JSON files and never its tensors, so that a saved model
// can give the same map of names again.

#include <lamina/io/internal/tokenizers.h>
#include <lamina/layers/internal/blocks.h>

#include <array>
#include <map>

#include "core/encoding/encoding.h"

namespace lamina::detail {

inline constexpr auto config_file_name = "config.json";

/// How a checkpoint stores a weight. The weight is the stored tensor, transposed by `order` and then reshaped.
struct StoredLayout {
  /// Default: the weight's own.
  Shape shape = {};
  Ints order = {};
  /// Where the tensor holds several weights, this one is that part of its last axis. They are bound in their order.
  int part = 0, parts = 1;
};

/// One weight, and its tensor in the checkpoint.
struct Binding {
  Layer layer;
  /// Among the layer's `weights()`.
  size_t index;
  /// The folder of the safetensors file, such as "2_Dense/", or empty.
  std::string folder;
  std::string name;
  /// Then the name may follow the family's prefix.
  bool is_in_base;
  StoredLayout layout;
  /// The name of a head's tensor that is the same weight. A checkpoint may have either, or both.
  std::string tied_name = {};
};

/// The function in a block's feed-forward part.
struct BlockActivation {
  ActivationFunction of_dense;
  /// Empty unless it is one that no Dense has.
  BlockStep after_dense = {};
};

/// The modules of an encoder block, after `prefix`.
struct BlockNames {
  std::string prefix;
  std::string query, key, value, attention_output, attention_norm;
  std::string up, down, norm;
};

/// Gives the content of one of the checkpoint's files, or nothing if it has no such file.
using CheckpointReader = std::function<std::optional<std::string>(const std::string& name)>;
/// Reads from these files, and from the tokenizer's if there is one.
CheckpointReader recorded_files(std::map<std::string, std::string> files,
                                const std::shared_ptr<const io::Tokenizer>& tokenizer);

class Assembly {
 public:
  /// `source` stands for the checkpoint's folder in errors.
  Assembly(std::string source, CheckpointReader read);

  const std::string& source() const { return source_; }
  const CheckpointReader& reader() const { return read_; }
  /// A JSON file, or null if there is none. It is recorded with the model, and written on the way back.
  const Config* file(const std::string& name);
  /// Records a file of any kind, if there is one. Gives its content, or null.
  const std::string* record(const std::string& name);
  const Config& config() const;

  /// A value of config.json. One that is absent or null gives the fallback, which is the default in Transformers.
  template <class Value>
  Value option(const char* key, Value fallback) const {
    if (const Config* given = config().find(key); given != nullptr && !given->is_null()) read_value(*given, fallback);
    return fallback;
  }
  int size(const char* key, int fallback, int most = 1 << 24) const;
  /// A number of blocks or the like, each of which costs time to build.
  int count(const char* key, int fallback) const { return size(key, fallback, 256); }
  double rate(const char* key, double fallback) const;
  /// For a dropout that the layers cannot have, which changes no prediction. Gives 0, and notes any other rate.
  double lacking_rate(const char* key, double fallback);
  /// Refuses any other value of an option that would change the numbers.
  void require_option(const char* key, const Config& supported) const;
  /// Lamina's name for a function that Transformers names.
  std::string activation(const char* key, const std::string& fallback) const;
  BlockActivation block_activation(const char* key, const std::string& fallback, const std::string& block) const;

  /// A stored name is the base's own, without the family's prefix. A head's begins with "/".
  void bind(const Layer& layer, size_t index, const std::string& name, StoredLayout layout = {});
  /// Binds the weights of a built Dense, convolution, Embedding or normalization, as PyTorch's module stores them.
  void bind(const Layer& layer, const std::string& module);
  /// The modules of its query, key, value and output.
  void bind_attention(const Layer& attention, const std::array<std::string, 4>& modules);
  /// Calls the layer, and binds it.
  Tensor add(const Layer& layer, const std::string& module, const Tensor& x);
  /// A block with the function that the option `activation_key` names, by default GELU.
  EncoderBlock encoder_block(TransformerEncoderOptions options, int width, const char* activation_key) const;
  /// Calls the block, and binds all but its `steps`.
  Tensor add(const EncoderBlock& block, const BlockNames& names, const Tensor& x, const Tensor& attention_mask = {});
  /// Notes a tensor of the base that is to be written back though no layer may use it, if the checkpoint has it.
  void keep(const std::string& name) { kept_names.push_back(name); }

  /// The height and width of the pictures that the model is to take. Empty for the checkpoint's own.
  std::vector<int> picture_size;

  std::map<std::string, std::string> files;
  std::vector<Binding> bindings;
  std::vector<std::string> kept_names;
  /// For whoever loads the model.
  std::vector<std::string> warnings;
  /// That of the inputs. The labels of a head are added to it.
  std::optional<Encoding> encoding;
  /// The folder that later bindings are in.
  std::string folder;

 private:
  std::string source_;
  CheckpointReader read_;
  std::map<std::string, std::optional<Config>> parsed_;
};

/// The place among an attention's `weights()` of one weight of a layer in it, such as the kernel of "query".
size_t weight_of_part(const Layer& attention, const std::string& part, size_t index);

/// `x` under a name at which the model can be cut.
Tensor named_result(const Tensor& x, const std::string& name);
Tensor first_token(const Tensor& tokens, const std::string& name);
/// Adds no layer for a rate of 0.
Tensor with_dropout(const Tensor& x, double rate, const std::string& name);

}  // namespace lamina::detail
