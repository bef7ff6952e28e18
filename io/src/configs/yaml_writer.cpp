#include <lamina/io/yaml.h>

#include <algorithm>
#include <cmath>

#include "configs/json.h"

namespace lamina {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

std::string text_of(const std::string& text) {
  const auto is_plain = [](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '.'; };
  const auto words = {"null", "Null", "NULL", "true", "True", "TRUE", "false", "False", "FALSE"};
  if (!text.empty() && is_letter(text[0]) && std::all_of(text.begin(), text.end(), is_plain) &&
      std::find(words.begin(), words.end(), text) == words.end()) {
    return text;
  }
  constexpr std::string_view digits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c >= 0 && c < ' ' ? std::string{'\\', 'x', digits[c / 16], digits[c % 16]} : std::string{c};
  }
  return quoted + '"';
}

std::string flow(const Config& config) {
  std::vector<std::string> parts;
  if (config.is_list()) {
    for (const Config& item : config.items()) parts.push_back(flow(item));
    return "[" + to_text(parts) + "]";
  }
  if (config.is_map()) {
    for (const std::string& key : config.keys()) parts.push_back(text_of(key) + ": " + flow(config.at(key)));
    return "{" + to_text(parts) + "}";
  }
  if (config.is_text() || config.kind() == Config::Kind::bytes) return text_of(config.spelling());
  if (config.is_number() && std::isnan(config.as_real())) return ".nan";
  if (config.is_number() && std::isinf(config.as_real())) return config.as_real() > 0 ? ".inf" : "-.inf";
  // 1.10 and 007 may be names.
  if (config.is_number() && config.spelling().find_first_not_of("-0123456789.") == std::string::npos &&
      config.spelling() != to_text(config))
    return config.spelling();
  return io::to_json(config);
}

bool holds_layers(const Config& config) {
  if (config.is_list()) return std::any_of(config.items().begin(), config.items().end(), holds_layers);
  return config.is_map() && std::any_of(config.keys().begin(), config.keys().end(), [&](const std::string& key) {
           return key == "layers" || holds_layers(config.at(key));
         });
}

/// A line for each key and each layer. `first_indent` stands before the first key.
void append_map(std::string& text, const Config& map, const std::string& indent, std::string first_indent) {
  const std::string deeper = indent + "  ";
  for (const std::string& key : map.keys()) {
    const Config& value = map.at(key);
    text += std::exchange(first_indent, indent) + text_of(key) + ":";
    if (value.is_map() && !value.keys().empty() && (indent.empty() || holds_layers(value))) {
      append_map(text += '\n', value, deeper, deeper);
    } else if (key == "layers" && value.is_list() && !value.items().empty()) {
      text += '\n';
      for (const Config& item : value.items()) {
        if (item.is_map() && !item.keys().empty()) {
          append_map(text, item, deeper + "  ", deeper + "- ");
        } else {
          text += format_text("{}- {}\n", deeper, flow(item));
        }
      }
    } else {
      text += format_text(" {}\n", flow(value));
    }
  }
}

}  // namespace

std::string to_yaml(const Config& config) {
  if (!config.is_map() || config.keys().empty()) return flow(config) + "\n";
  std::string text;
  append_map(text, config, "", "");
  return text;
}

}  // namespace lamina
