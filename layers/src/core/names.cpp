#include "core/names.h"

#include <mutex>

#include "core/inspect.h"

namespace lamina::detail {
namespace {

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }

}  // namespace

std::string snake_case(std::string_view class_name) {
  // Keras exports this class under another name than it has.
  if (class_name == "GroupQueryAttention") return "grouped_query_attention";
  std::string result;
  for (size_t i = 0; i < class_name.size(); ++i) {
    const char c = class_name[i];
    const bool starts_word =
        i > 0 && (is_lower(class_name[i - 1]) || (i + 1 < class_name.size() && is_lower(class_name[i + 1])));
    if (is_upper(c) && starts_word) result += '_';
    result += is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return result;
}

std::string NameCounter::next(const std::string& prefix) {
  while (true) {
    const size_t count = counts_[prefix]++;
    std::string name = count == 0 ? prefix : format_text("{}_{}", prefix, count);
    if (!taken_.contains(name)) return name;
  }
}

std::string layer_name(const std::string& name, std::string_view class_name) {
  require(name.find('/') == std::string::npos,
          "a layer's name cannot hold '/', which separates the parts of a path: '{}'.", name);
  static std::mutex mutex;
  static NameCounter names;
  const std::lock_guard lock(mutex);
  if (name.empty()) return names.next(snake_case(class_name));
  // So that a new layer can join those of a loaded model.
  names.reserve(name);
  return name;
}

}  // namespace lamina::detail
