#include "keras/config/quantization.h"

#include <lamina/graph/error.h>

#include <cctype>

#include "keras/config/config.h"

namespace lamina::io {
namespace {

constexpr std::string_view int8_prefix = "int8_from_", int8_weights_prefix = "int8_weights_from_";

Config int8_policy(const std::string& source) {
  return keras_object("keras.dtype_policies", "QuantizedDTypePolicy",
                      Config::map({{"mode", "int8"}, {"source_name", source}}));
}

/// `policy` is null, a name, or an object of Keras's.
std::string policy_name(const Config& policy) {
  if (!is_envelope(policy)) return policy.is_null() ? "float32" : policy.as_text();
  const Config& arguments = policy.at("config");
  const Config* mode = arguments.find("mode");
  if (mode == nullptr) return policy_name(optional_at(arguments, "name"));
  const std::string source = policy_name(optional_at(arguments, "source_name"));
  // lamina keeps the other weights of a layer in 16 bits in 32, as it does without quantization.
  return format_text("{}_from_{}{}", mode->as_text(), source == "bfloat16" ? "mixed_" : "", source);
}

/// Null stands for the default.
void require_abs_max(const Config& quantizer) {
  require(quantizer.is_null() || (is_envelope(quantizer) && class_of(quantizer) == "AbsMaxQuantizer"),
          "the quantizer {} is not supported. lamina has AbsMaxQuantizer.",
          is_envelope(quantizer) ? class_of(quantizer) : to_text(quantizer));
}

/// The inputs are rounded at each call, so only the settings that lamina's kernels have will do.
void require_usual_rounding(const Config& quantizer) {
  const Config usual =
      Config::map({{"value_range", Config::list({-127, 127})}, {"epsilon", 1e-7}, {"output_dtype", "int8"}});
  for (const std::string& key : usual.keys()) {
    Config given = optional_at(quantizer.at("config"), key);
    if (is_envelope(given)) given = Config(given.at("config").at("value"));
    require(given.is_null() || given == usual.at(key), "an activation_quantizer's '{}' must be {}, got {}.", key,
            usual.at(key), given);
  }
}

std::string escaped_for_regex(const std::string& name) {
  std::string escaped;
  for (const char c : name) {
    if (std::ispunct(static_cast<unsigned char>(c)) != 0 && c != '_') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

std::optional<Config> quantized_policy_name(const std::string& class_name, const Config& arguments) {
  if (class_name.ends_with("DTypePolicy") && arguments.find("mode") != nullptr)
    return policy_name(keras_object("keras.dtype_policies", "QuantizedDTypePolicy", arguments));
  if (class_name != "DTypePolicyMap") return {};
  const Config& policies = arguments.at("policy_map");
  for (const std::string& path : policies.keys()) {
    const std::string name = policy_name(policies.at(path));
    require(name.starts_with(int8_prefix), "a DTypePolicyMap can only make layers int8, but it has '{}' for '{}'.",
            name, path);
  }
  return policy_name(optional_at(arguments, "default_policy"));
}

void read_quantization(const Config& json, Config& arguments) {
  const Config &settings = optional_at(json, "quantization_config"), &dtype = optional_at(arguments, "dtype");
  if (!is_envelope(settings) || !dtype.is_text() || dtype.as_text().find("_from_") == std::string::npos) return;
  const std::string name = dtype.as_text();
  arguments.set("quantization_config", nullptr);
  // The layer refuses any other mode by its name.
  if (!name.starts_with(int8_prefix)) return;
  require(class_of(settings) == "Int8QuantizationConfig", "the quantization_config {} is not supported.",
          class_of(settings));
  const Config& of_inputs = optional_at(settings.at("config"), "activation_quantizer");
  require_abs_max(optional_at(settings.at("config"), "weight_quantizer"));
  require_abs_max(of_inputs);
  if (!of_inputs.is_null()) return require_usual_rounding(of_inputs);
  arguments.set("dtype", std::string(int8_weights_prefix) + name.substr(int8_prefix.size()));
}

void write_quantization(Config& arguments) {
  if (!optional_at(arguments, "dtype").is_text()) return;
  const std::string name = arguments.at("dtype").as_text();
  const bool is_weights_only = name.starts_with(int8_weights_prefix), is_int8 = name.starts_with(int8_prefix);
  const std::string source =
      is_weights_only || is_int8 ? name.substr((is_int8 ? int8_prefix : int8_weights_prefix).size()) : name;
  if (const Config projections = arguments.take("int8_projections"); !projections.is_null()) {
    // Keras cannot call an attention whose own policy is quantized, but hands a map on to its projections.
    Config policies = Config::map();
    for (const Config& each : projections.items()) {
      policies.set(format_text("(.*/)?{}/{}", escaped_for_regex(arguments.at("name").as_text()), each.as_text()),
                   int8_policy(source));
    }
    arguments.set("dtype", keras_object("keras.dtype_policies", "DTypePolicyMap",
                                        Config::map({{"default_policy", source}, {"policy_map", policies}})));
  } else if (is_weights_only || is_int8) {
    arguments.set("dtype", int8_policy(source));
  }
  if (!is_weights_only) return;
  arguments.set("quantization_config",
                keras_object("keras.quantizers", "Int8QuantizationConfig",
                             Config::map({{"weight_quantizer", nullptr}, {"activation_quantizer", nullptr}})));
}

}  // namespace lamina::io
