#include "pretrained/assembly.h"

#include <lamina/io/internal/configs.h>
#include <lamina/layers/core.h>
#include <lamina/layers/dropout.h>

#include <algorithm>
#include <filesystem>

namespace lamina::detail {
namespace {

constexpr size_t largest_settings_file = size_t{16} << 20;

/// The layout of a kernel that PyTorch stores with its outputs first, and then its inputs.
StoredLayout outputs_first(const Shape& kernel) {
  const int rank = kernel.rank();
  StoredLayout layout = {{kernel[rank - 1], kernel[rank - 2]}};
  for (int axis = 0; axis < rank - 2; ++axis) {
    layout.shape.push_back(kernel[axis]);
    layout.order.push_back(axis + 2);
  }
  layout.order.insert(layout.order.end(), {1, 0});
  return layout;
}

bool is_tanh_gelu(const std::string& name) {
  return name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh" || name == "gelu_python_tanh" ||
         name == "gelu_accurate";
}

Layer part_of_attention(const Layer& attention, const std::string& name) {
  const std::vector<Layer> parts = attention.layers();
  return parts.at(std::ranges::find(parts, name, &Layer::name) - parts.begin());
}

}  // namespace

CheckpointReader recorded_files(std::map<std::string, std::string> files,
                                const std::shared_ptr<const io::Tokenizer>& tokenizer) {
  if (tokenizer != nullptr) files.insert(tokenizer->source().files.begin(), tokenizer->source().files.end());
  return [files = std::move(files)](const std::string& name) {
    const auto found = files.find(name);
    return found != files.end() ? std::optional(found->second) : std::nullopt;
  };
}

Assembly::Assembly(std::string source, CheckpointReader read) : source_(std::move(source)), read_(std::move(read)) {
  if (file(config_file_name) == nullptr)
    refuse_at({source_}, "it has no config.json, which says what kind of model this is.");
}

const Config& Assembly::config() const { return parsed_.at(config_file_name).value(); }

const Config* Assembly::file(const std::string& name) {
  auto [entry, is_new] = parsed_.try_emplace(name);
  std::optional<Config>& parsed = entry->second;
  if (const std::string* content = is_new ? record(name) : nullptr)
    parsed = io::parse_json(*content, (std::filesystem::path(source_) / name).string());
  return parsed ? &*parsed : nullptr;
}

const std::string* Assembly::record(const std::string& name) {
  std::optional<std::string> content = read_(name);
  if (!content) return nullptr;
  if (content->size() > largest_settings_file) {
    refuse_at({(std::filesystem::path(source_) / name).string()}, "it is larger than the limit of {} MiB.",
              largest_settings_file >> 20);
  }
  return &(files[name] = std::move(*content));
}

int Assembly::size(const char* key, int fallback, int most) const {
  const auto value = option<int64_t>(key, fallback);
  if (value < 1 || value > most)
    refuse_at(config().at(key).where(), "'{}' must be from 1 to {}, got {}.", key, most, value);
  return static_cast<int>(value);
}

double Assembly::rate(const char* key, double fallback) const {
  const double value = option(key, fallback);
  if (value >= 0 && value < 1) return value;
  refuse_at(config().at(key).where(), "'{}' must be at least 0 and less than 1, got {}.", key, value);
}

double Assembly::lacking_rate(const char* key, double fallback) {
  if (const double value = rate(key, fallback); value > 0) {
    warnings.push_back(
        format_text("{}: its '{}' is {}, but training goes without that dropout, which this kind of "
                    "attention lacks. Predictions are not affected.",
                    source_, key, value));
  }
  return 0;
}

void Assembly::require_option(const char* key, const Config& supported) const {
  const Config* given = config().find(key);
  if (given != nullptr && !given->is_null() && *given != supported)
    refuse_at(given->where(), "'{}' is {}, and only {} is supported.", key, *given, supported);
}

std::string Assembly::activation(const char* key, const std::string& fallback) const {
  static const std::map<std::string, std::string> functions = {
      {"gelu", "gelu"}, {"gelu_python", "gelu"}, {"hardswish", "hard_silu"}, {"linear", "linear"}, {"mish", "mish"},
      {"relu", "relu"}, {"relu6", "relu6"},      {"sigmoid", "sigmoid"},     {"silu", "silu"},     {"swish", "silu"},
      {"tanh", "tanh"}};
  const std::string name = option(key, fallback);
  const auto found = functions.find(name);
  if (found == functions.end()) refuse_at(config().at(key).where(), "the '{}' {} is not supported.", key, name);
  return found->second;
}

BlockActivation Assembly::block_activation(const char* key, const std::string& fallback,
                                           const std::string& block) const {
  if (!is_tanh_gelu(option(key, fallback))) return {ActivationFunction::from_config(activation(key, fallback))};
  return {"linear", make_keras_op("ops.Gelu", Config::map({{"name", block + "_gelu"}}))};
}

void Assembly::bind(const Layer& layer, size_t index, const std::string& name, StoredLayout layout) {
  const bool is_in_base = !name.starts_with('/');
  if (layout.shape.empty()) layout.shape = layer.weights().at(index).shape();
  bindings.push_back({layer, index, folder, name.substr(is_in_base ? 0 : 1), is_in_base, std::move(layout)});
}

void Assembly::bind(const Layer& layer, const std::string& module) {
  static const std::map<std::string, std::string> stored_names = {{"kernel", "weight"},
                                                                  {"embeddings", "weight"},
                                                                  {"gamma", "weight"},
                                                                  {"scale", "weight"},
                                                                  {"bias", "bias"},
                                                                  {"beta", "bias"},
                                                                  {"moving_mean", "running_mean"},
                                                                  {"moving_variance", "running_var"}};
  const Variables weights = layer.weights();
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string path = weights[i].name(), own = path.substr(path.rfind('/') + 1);
    bind(layer, i, format_text("{}.{}", module, stored_names.at(own)),
         own == "kernel" ? outputs_first(weights[i].shape()) : StoredLayout());
  }
}

void Assembly::bind_attention(const Layer& attention, const std::array<std::string, 4>& modules) {
  constexpr std::array parts = {"query", "key", "value", "attention_output"};
  for (size_t i = 0; i < parts.size(); ++i) {
    const Variables weights = part_of_attention(attention, parts.at(i)).weights();
    const size_t first = weight_of_part(attention, parts.at(i), 0);
    // The heads are one axis with their features in PyTorch: the first of the output's kernel, and else the last.
    const Shape& kernel = weights[0].shape();
    const int64_t outputs = i == 3 ? int64_t{kernel[2]} : kernel[1] * kernel[2];
    bind(attention, first, modules.at(i) + ".weight", outputs_first({kernel.elements() / outputs, outputs}));
    if (weights.size() > 1) bind(attention, first + 1, modules.at(i) + ".bias", {{outputs}});
  }
}

Tensor Assembly::add(const Layer& layer, const std::string& module, const Tensor& x) {
  Tensor result = layer(x);
  bind(layer, module);
  return result;
}

EncoderBlock Assembly::encoder_block(TransformerEncoderOptions options, int width, const char* activation_key) const {
  const BlockActivation function = block_activation(activation_key, "gelu", options.name);
  options.activation = function.of_dense;
  return located(config().where(), [&] {
    check_options(options, "an encoder block");
    EncoderBlock block(options, width);
    block.activation = function.after_dense;
    return block;
  });
}

Tensor Assembly::add(const EncoderBlock& block, const BlockNames& names, const Tensor& x,
                     const Tensor& attention_mask) {
  Tensor result = block(x, attention_mask);
  const std::string& at = names.prefix;
  bind_attention(block.attention, {at + names.query, at + names.key, at + names.value, at + names.attention_output});
  bind(block.around_attention.norm, at + names.attention_norm);
  bind(block.up, at + names.up);
  bind(block.down, at + names.down);
  bind(block.around_feed_forward.norm, at + names.norm);
  return result;
}

size_t weight_of_part(const Layer& attention, const std::string& part, size_t index) {
  const Variables all = attention.weights();
  return std::ranges::find(all, part_of_attention(attention, part).weights().at(index)) - all.begin();
}

Tensor named_result(const Tensor& x, const std::string& name) { return Identity({.name = name})(x); }

Tensor first_token(const Tensor& tokens, const std::string& name) {
  return keras_op("GetItem", name, {tokens}, {{"key", Config::list({Config::map(), 0})}});
}

Tensor with_dropout(const Tensor& x, double rate, const std::string& name) {
  return rate > 0 ? Dropout({.rate = rate, .name = name})(x) : x;
}

}  // namespace lamina::detail
