#include "losses/score_arguments.h"

namespace lamina::detail {

Config plain_arguments(Config arguments, std::string_view class_name, bool has_dtype) {
  const auto is_null = [&](const char* key) { return arguments.find(key) != nullptr && arguments.at(key).is_null(); };
  for (const char* key : {"name", "dtype", "axis", "thresholds", "label_weights"}) {
    if (is_null(key)) arguments.take(key);
  }
  if (is_null("reduction")) arguments.set("reduction", "none");
  if (has_dtype || arguments.find("dtype") == nullptr) return arguments;
  const Config dtype = arguments.take("dtype");
  if (dtype != "float32")
    refuse_at(dtype.where(), "{}'s 'dtype' is not supported: it can only be float32, got {}.", class_name, dtype);
  return arguments;
}

Config score_description(const char* family, const char* class_name, Config arguments) {
  for (const std::string& key : std::vector(arguments.keys())) {
    if (arguments.at(key) == Config::list()) arguments.set(key, nullptr);
  }
  return Config::object(family, class_name, std::move(arguments));
}

}  // namespace lamina::detail
