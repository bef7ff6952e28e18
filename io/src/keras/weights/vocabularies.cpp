#include "keras/weights/vocabularies.h"

#include <lamina/graph/internal/base.h>

#include <charconv>

#include "keras/config/config.h"
#include "text/text.h"

namespace lamina::io {
namespace {

constexpr uint64_t largest_vocabulary = uint64_t{256} << 20;

/// Empty for a class that neither has a vocabulary nor holds layers.
std::string path_name_of(const std::string& class_name) {
  static const std::map<std::string, std::string> names = {{"TextVectorization", "text_vectorization"},
                                                           {"StringLookup", "string_lookup"},
                                                           {"IntegerLookup", "integer_lookup"},
                                                           {"Sequential", "sequential"},
                                                           {"Functional", "functional"}};
  const auto found = names.find(class_name);
  return found != names.end() ? found->second : "";
}

Config tokens_in(std::string_view text, bool are_integers, const std::string& member) {
  Config tokens = Config::list();
  while (!text.empty() && (text.back() == '\n' || text.back() == '\r')) text.remove_suffix(1);
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    std::string_view line = text.substr(start, end - start);
    if (line.ends_with('\r')) line.remove_suffix(1);
    int64_t number = 0;
    const auto [rest, error] = std::from_chars(line.data(), line.data() + line.size(), number);
    require(!are_integers || (error == std::errc() && rest == line.data() + line.size()),
            "{} is damaged: a line of it is no integer.", member);
    tokens.push_back(are_integers ? Config(number) : Config(std::string(line)));
    start = end + 1;
  }
  return tokens;
}

/// Keras writes it in the encoding of the locale, which is Windows-1252 on western Windows.
std::string decoded_vocabulary(std::string bytes, const std::string& member) {
  try {
    return decoded_text(std::move(bytes));
  } catch (Error& error) {
    error.add_context(member + ": ");
    throw;
  }
}

struct VocabularySource {
  const SavedParts& parts;
  const Weights& weights;

  void add_to_layer(Config& layer, const std::string& path) const {
    Config& arguments = *layer.find("config");
    const std::string member = format_text("assets/{}/vocabulary.txt", path);
    if (!optional_at(arguments, "vocabulary").is_null() || !parts.has(member)) return;
    std::string text = parts.read(member, largest_vocabulary);
    if (!detail::FirstDefaults::apply()) text = decoded_vocabulary(std::move(text), member);
    Config tokens = tokens_in(text, class_of(layer) == "IntegerLookup", member);
    if (const auto group = weights.find(path); group != weights.end() && !group->second.values.empty()) {
      std::vector<double> idf = group->second.values[0].to_vector<double>();
      idf.resize(std::min(idf.size(), tokens.items().size()));
      arguments.set(idf_dataset, Config::list({idf.begin(), idf.end()}));
    }
    arguments.set("vocabulary", std::move(tokens));
  }

  void add_to_model(Config& model, const std::string& folder) const {
    Config* layers = model.at("config").is_map() ? model.find("config")->find("layers") : nullptr;
    if (layers == nullptr || !layers->is_list()) return;
    std::vector<Config> changed = layers->items();
    std::map<std::string, int> counts;
    for (Config& layer : changed) {
      const std::string name = is_envelope(layer) && layer.at("config").is_map() ? path_name_of(class_of(layer)) : "";
      if (name.empty()) continue;
      const int count = counts[name]++;
      const std::string path = format_text("{}layers/{}{}", folder, name, count > 0 ? "_" + to_text(count) : "");
      if (is_model_class(class_of(layer))) {
        add_to_model(layer, path + "/");
      } else {
        add_to_layer(layer, path);
      }
    }
    *layers = Config::list(std::move(changed));
  }
};

}  // namespace

bool is_lookup_path(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  name = name.substr(0, name.find_last_not_of("_0123456789") + 1);
  return is_one_of(name, {"text_vectorization", "string_lookup", "integer_lookup"});
}

void add_vocabularies(Config& json, const SavedParts& parts, const Weights& weights) {
  if (is_envelope(json)) VocabularySource{parts, weights}.add_to_model(json, "");
}

}  // namespace lamina::io
