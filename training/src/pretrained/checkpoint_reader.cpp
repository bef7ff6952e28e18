#include "pretrained/checkpoint_reader.h"

#include <algorithm>

#include "pretrained/sentence_modules.h"
#include "pretrained/text_decoder.h"

namespace lamina::detail {
namespace {

bool surely_has(const io::PublishedFiles& files, const std::string& name) {
  return files.is_known(name) && files.has(name);
}

/// Whether the tokenizer's other files leave this one unread. Transformers asks only for its own class's vocabulary.
bool is_unread_tokenizer_file(const io::PublishedFiles& files, const std::string& name) {
  if (name == "special_tokens_map.json" || name == "added_tokens.json") {
    const std::optional<Config> settings = files.read_json("tokenizer_config.json");
    return settings && settings->find("added_tokens_decoder") != nullptr;
  }
  if (name != "vocab.txt" && name != "vocab.json" && name != "merges.txt") return false;
  // A class that needs another vocabulary than the one at hand is refused for that.
  return surely_has(files, "tokenizer.json") || surely_has(files, "vocab.txt") ||
         (surely_has(files, "vocab.json") && surely_has(files, "merges.txt"));
}

/// A language model gives the same logits without these files.
bool is_optional_for_decoder(const io::PublishedFiles& files, const std::string& name) {
  if (name == generation_settings_name || name == chat_template_name) return true;
  return name == modules_file_name && family_of(files.read_json(config_file_name).value_or(Config::map())).is_decoder;
}

/// A config.json alone does not settle it: a model of sentence-transformers may have kept its ancestor's.
bool has_classifier(const io::PublishedFiles& files) {
  const Config classes = files.read_json(config_file_name).value_or(Config()).take("architectures");
  const auto classifies = [](const Config& name) {
    return name.is_text() && name.as_text().ends_with("Classification");
  };
  const auto is_of_head = [](const std::string& tensor) { return tensor.starts_with("classifier."); };
  return classes.is_list() && std::ranges::any_of(classes.items(), classifies) &&
         std::ranges::any_of(io::PublishedWeights(files).names(), is_of_head);
}

}  // namespace

CheckpointReader checkpoint_reader(const io::PublishedFiles& files) {
  return [files](const std::string& name) -> std::optional<std::string> {
    if (files.is_known(name) && !files.has(name)) return {};
    // A checkpoint with a head gives that head, also where it lists modules that pool.
    if (name == modules_file_name && has_classifier(files)) return {};
    if (!files.is_known(name) && (is_unread_tokenizer_file(files, name) || is_optional_for_decoder(files, name)))
      return {};
    return files.read(name);
  };
}

}  // namespace lamina::detail
