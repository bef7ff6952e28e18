#include "tokenizers/templates.h"

#include <algorithm>

#include "text/text.h"
#include "tokenizers/steps.h"

namespace lamina::io {
namespace {

constexpr int32_t text_a = TokenTemplate::first_text, text_b = TokenTemplate::second_text;
constexpr size_t longest_template = 256;

TokenTemplate template_in(const Config& step, const std::string& key) {
  TokenTemplate result;
  for (const Config& piece : step.at(key).items()) {
    const Config* special = piece.find("SpecialToken");
    const Config& item = special != nullptr ? *special : piece.at("Sequence");
    const std::string& name = item.at("id").as_text();
    if (special == nullptr) {
      result.ids.push_back(name == "A" ? text_a : text_b);
    } else {
      for (const Config& id : step.at("special_tokens").at(name).at("ids").items())
        result.ids.push_back(token_id_from(id));
    }
    require(result.ids.size() <= longest_template, "the template '{}' has more tokens than the limit of {}.", key,
            longest_template);
    result.types.resize(result.ids.size(), entry_in(item, "type_id", 0).as_integer());
  }
  const int seconds = key == "pair" ? 1 : 0;
  require(std::ranges::count(result.ids, text_a) == 1 && std::ranges::count(result.ids, text_b) == seconds,
          "the template '{}' must have each of its texts once.", key);
  return result;
}

int32_t processor_token(const Config& step, std::string_view role) {
  const std::vector<Config>& token = step.at(role).items();
  require(token.size() == 2, "the post-processor's '{}' is a token and its id.", role);
  return token_id_from(token[1]);
}

}  // namespace

int TokenTemplate::special_count() const {
  return static_cast<int>(std::ranges::count_if(ids, [](int32_t id) { return id >= 0; }));
}

TokenIds TokenTemplate::filled(const TokenIds& first, const TokenIds& second) const {
  TokenIds all;
  for (const int32_t id : ids) {
    if (id >= 0) all.push_back(id);
    if (id == first_text) all.insert(all.end(), first.begin(), first.end());
    if (id == second_text) all.insert(all.end(), second.begin(), second.end());
  }
  return all;
}

std::optional<int32_t> TokenTemplates::separator() const {
  const auto change = std::ranges::find(pair.types, 1);
  if (change == pair.types.begin() || change == pair.types.end()) return {};
  const auto last = pair.ids.begin() + (change - pair.types.begin() - 1);
  return *last >= 0 && std::ranges::find(pair.ids, *last) == last ? std::optional(*last) : std::nullopt;
}

TokenTemplates templates_from(const Config& post_processor) {
  std::optional<TokenTemplates> found;
  for (const Config* step : steps_in(post_processor, "processors")) {
    const std::string& type = step->at("type").as_text();
    // This one changes only the tokens' offsets in the text.
    if (type == "ByteLevel") continue;
    require(!found, "it has more than one post-processor that adds tokens.");
    if (type == "TemplateProcessing") {
      found = {template_in(*step, "single"), template_in(*step, "pair")};
      continue;
    }
    require(type == "BertProcessing" || type == "RobertaProcessing",
            "lamina lacks the post-processor {}. It has BertProcessing, ByteLevel, RobertaProcessing and "
            "TemplateProcessing.",
            excerpt(type));
    const int32_t cls = processor_token(*step, "cls"), sep = processor_token(*step, "sep");
    found = {{{cls, text_a, sep}, {0, 0, 0}},
             type == "BertProcessing" ? TokenTemplate{{cls, text_a, sep, text_b, sep}, {0, 0, 0, 1, 1}}
                                      : TokenTemplate{{cls, text_a, sep, sep, text_b, sep}, {0, 0, 0, 0, 0, 0}}};
  }
  return found.value_or(TokenTemplates{{{text_a}, {0}}, {{text_a, text_b}, {0, 1}}});
}

}  // namespace lamina::io
