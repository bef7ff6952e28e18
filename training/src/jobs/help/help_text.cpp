// What `lamina help` prints.

#include <lamina/training/detail/help.h>

#include <algorithm>

#include "jobs/help/topics.h"
#include "report/text_table.h"

namespace lamina::detail {
namespace {

constexpr size_t line_width = 100;

std::string plural_of(const std::string& noun) {
  if (noun == "entry") return "other entries of `layers`";
  return noun + (noun.ends_with('s') ? "es" : "s");
}

std::string default_text(const Key& key) {
  if (key.is_required) return "(required)";
  if (!has_default(key)) return "(none)";
  return key.default_value.is_text() ? key.default_value.as_text() : to_text(key.default_value);
}

std::string topic_text(const std::string& noun, const Topic& topic) {
  std::string text = format_text("{} ({})", topic.name, noun);
  if (!topic.aliases.empty()) text += format_text(", also written {}", topic.aliases);
  text += "\n\n";
  if (noun == "activation" || (topic.keys && topic.keys->empty())) return text + "It takes no arguments.\n";
  if (!topic.keys) return text + "It does not declare its arguments.\n";
  std::vector<Row> rows = {{noun == "section" ? "Key" : "Argument", "Default", "Takes"}};
  for (const Key& key : *topic.keys) rows.push_back({key.name, default_text(key), key.type.words});
  text += text_table(rows);
  if (noun == "layer" || noun == "entry") text += "\nIn a model's `layers` it also takes `inputs` and `call`.\n";
  return text;
}

}  // namespace

std::string help_index() {
  std::string text = "`lamina help NAME` prints the arguments and defaults of each of these.\n";
  for (const TopicGroup& group : config_topics()) {
    text += "\n" + plural_of(group.noun) + ":";
    size_t column = line_width;
    for (const Topic& topic : group.topics) {
      if (column + topic.name.size() >= line_width) {
        text += "\n ";
        column = 1;
      }
      text += " " + topic.name;
      column += topic.name.size() + 1;
    }
    text += "\n";
  }
  return text;
}

std::string help_on(const std::string& name) {
  std::string text;
  std::vector<std::string> known;
  for (const TopicGroup& group : config_topics()) {
    for (const Topic& topic : group.topics) {
      known.push_back(topic.name);
      known.insert(known.end(), topic.aliases.begin(), topic.aliases.end());
      if (topic.name == name || std::ranges::count(topic.aliases, name) > 0)
        text += (text.empty() ? "" : "\n") + topic_text(group.noun, topic);
    }
  }
  if (!text.empty()) return text;
  const std::string nearest = suggest(name, known);
  refuse("there is no class, section or command '{}'.{}", name,
         nearest.ends_with('?') ? nearest : " `lamina help` lists them.");
}

}  // namespace lamina::detail
