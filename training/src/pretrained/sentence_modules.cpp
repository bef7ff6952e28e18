#include "pretrained/sentence_modules.h"

#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>
#include <lamina/layers/pooling.h>

#include <algorithm>

namespace lamina::detail {
namespace {

/// "Pooling" for "sentence_transformers.models.Pooling". The packages in front have changed between releases.
std::string python_class(const Config& path) { return path.as_text().substr(path.as_text().rfind('.') + 1); }

const Config* given_setting(const Config* settings, const char* key) {
  const Config* value = settings != nullptr ? settings->find(key) : nullptr;
  return value != nullptr && !value->is_null() ? value : nullptr;
}

const Config& module_settings(Assembly& net, const Config& module) {
  const std::string name = format_text("{}/{}", module.at("path").as_text(), config_file_name);
  const Config* settings = net.file(name);
  if (settings == nullptr) refuse_at(module.where(), "this module needs the file {}, which is missing.", name);
  return *settings;
}

/// In the order in which their results are joined.
std::vector<Config> pooling_modes(const Config& settings) {
  if (const Config* listed = given_setting(&settings, "pooling_mode")) return listed->one_or_more();
  std::vector<Config> modes;
  for (const auto& [flag, mode] : {std::pair("cls_token", "cls"),
                                   {"max_tokens", "max"},
                                   {"mean_tokens", "mean"},
                                   {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
                                   {"weightedmean_tokens", "weightedmean"},
                                   {"lasttoken", "lasttoken"}}) {
    const Config* given = settings.find(format_text("pooling_mode_{}", flag));
    if (given != nullptr ? given->as_bool() : mode == std::string_view("mean"))
      modes.push_back(Config(mode).set_where((given != nullptr ? *given : settings).where()));
  }
  return modes;
}

Tensor pooled_by(const Config& mode, const Tensor& tokens, const Tensor& mask) {
  const std::string name = "pooled_" + mode.as_text();
  if (mode == "cls") return first_token(tokens, name);
  if (mode == "mean") return GlobalAveragePooling1D({.name = name})(tokens);
  if (mode == "max")
    return keras_op("Max", name, {keras_op("Where", name + "_tokens", {mask, tokens, tensor(-1e9F)})}, {{"axis", 1}});
  if (mode != "mean_sqrt_len_tokens") {
    refuse_at(mode.where(), "the pooling '{}' is not supported. These are: cls, max, mean, mean_sqrt_len_tokens.",
              mode.as_text());
  }
  const Tensor ones = keras_op("Cast", name + "_ones", {mask}, {{"dtype", "float32"}});
  const Tensor count =
      keras_op("Maximum", name + "_count", {keras_op("Sum", name + "_length", {ones}, {{"axis", 1}}), tensor(1.0F)});
  return keras_op(
      "Multiply", name,
      {keras_op("Sum", name + "_sum", {tokens}, {{"axis", 1}}), keras_op("Rsqrt", name + "_factor", {count})});
}

Tensor pooling_module(const Config& settings, const Tensor& tokens, const Tensor& mask) {
  Tensors parts;
  for (const Config& mode : pooling_modes(settings)) parts.push_back(pooled_by(mode, tokens, mask));
  if (parts.empty()) refuse_at(settings.where(), "it turns on no way of pooling.");
  return parts.size() == 1 ? parts[0] : Concatenate({.name = "pooled"})(parts)[0];
}

Tensor dense_module(Assembly& net, const Config& module, const std::string& name, const Tensor& x) {
  static const std::map<std::string, const char*> functions = {{"Identity", "linear"}, {"Tanh", "tanh"},
                                                               {"ReLU", "relu"},       {"GELU", "gelu"},
                                                               {"SiLU", "silu"},       {"Sigmoid", "sigmoid"}};
  const Config& settings = module_settings(net, module);
  const Config *function = given_setting(&settings, "activation_function"), *bias = given_setting(&settings, "bias");
  const auto activation = functions.find(function != nullptr ? python_class(*function) : "Tanh");
  if (activation == functions.end())
    refuse_at(settings.where(), "the 'activation_function' {} is not supported.", settings.at("activation_function"));
  if (const Config* residual = given_setting(&settings, "use_residual"); residual != nullptr && residual->as_bool())
    refuse_at(residual->where(), "'use_residual' is not supported.");
  int units = 0;
  read_value(settings.at("out_features"), units);
  net.folder = module.at("path").as_text() + "/";
  Tensor result = located(settings.where(), [&] {
    const Dense dense({.units = units,
                       .activation = activation->second,
                       .use_bias = bias == nullptr || bias->as_bool(),
                       .name = name});
    return net.add(dense, "/linear", x);
  });
  net.folder.clear();
  return result;
}

}  // namespace

bool embeds_sentences(Assembly& net) {
  const Config* modules = net.file(modules_file_name);
  return modules != nullptr && std::ranges::any_of(modules->items(), [](const Config& module) {
           return python_class(module.at("type")) == "Pooling";
         });
}

void apply_sentence_settings(Assembly& net, io::TokenizerSource& source) {
  if (!embeds_sentences(net)) return;
  const Config* settings = net.file(sentence_settings_name);
  if (const Config* length = given_setting(settings, "max_seq_length")) {
    int limit = 0;
    read_value(*length, limit);
    // Some RoBERTas give their number of positions, of which two are not for tokens.
    source.max_length = std::min(limit, source.most_tokens);
  }
  if (const Config* lower = given_setting(settings, "do_lower_case")) source.lower_case = lower->as_bool();
}

Tensor sentence_embedding(Assembly& net, const Tensor& tokens, const Tensor& mask) {
  for (const char* key : {"default_prompt_name", "truncate_dim"}) {
    if (const Config* given = given_setting(net.file("config_sentence_transformers.json"), key))
      refuse_at(given->where(), "'{}' is not supported.", key);
  }
  const std::vector<Config>& modules = net.file(modules_file_name)->items();
  Tensor x;
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string type = python_class(modules[i].at("type"));
    if (i == 0 && type == "Transformer" && modules[i].at("path") == "") continue;
    if (i == 1 && type == "Pooling") {
      x = pooling_module(module_settings(net, modules[i]), tokens, mask);
    } else if (i > 1 && type == "Dense") {
      x = dense_module(net, modules[i], format_text("projection_{}", i), x);
    } else if (i > 1 && type == "Normalize") {
      x = UnitNormalization({.name = format_text("normalized_{}", i)})(x);
    } else {
      refuse_at(modules[i].where(),
                "the module {} is not supported here. These are: a Transformer in the model's own folder, then "
                "Pooling, and then any Dense and Normalize.",
                modules[i].at("type"));
    }
  }
  return x;
}

}  // namespace lamina::detail
