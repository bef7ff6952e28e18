#include "core/losses/score_arguments.h"

#include <algorithm>
#include <array>

namespace lamina::detail {
namespace {

constexpr std::array default_if_null = {"name", "dtype", "axis", "thresholds", "label_weights"};

}  // namespace

Config plain_arguments(Config arguments, std::string_view class_name, bool has_dtype) {
  const auto is_null = [&](const char* key) { return arguments.find(key) != nullptr && arguments.at(key).is_null(); };
  for (const char* key : default_if_null) {
    if (is_null(key)) arguments.take(key);
  }
  if (is_null("reduction")) arguments.set("reduction", "none");
  if (has_dtype || arguments.find("dtype") == nullptr) return arguments;
  const Config dtype = arguments.take("dtype");
  if (dtype != "float32")
    refuse_at(dtype.where(), "{}'s 'dtype' is not supported: it can only be float32, got {}.", class_name, dtype);
  return arguments;
}

ArgumentList as_keras_takes(ArgumentList arguments) {
  for (Argument& argument : arguments) {
    argument.is_optional |= argument.name == "reduction" || std::ranges::count(default_if_null, argument.name) > 0;
    if (argument.default_value == Config::list()) argument.default_value = {};
  }
  if (std::ranges::count(arguments, "dtype", &Argument::name) == 0)
    arguments.push_back({.name = "dtype", .is_optional = true, .default_value = "float32"});
  return arguments;
}

Config score_description(const char* family, const char* class_name, Config arguments) {
  for (const std::string& key : std::vector(arguments.keys())) {
    if (arguments.at(key) == Config::list()) arguments.set(key, nullptr);
  }
  return Config::object(family, class_name, std::move(arguments));
}

}  // namespace lamina::detail
