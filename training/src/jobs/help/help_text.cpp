// What `lamina help` prints.

#include <algorithm>

#include "jobs/help/help.h"
#include "jobs/help/topics.h"
#include "jobs/wrapped_text.h"

namespace lamina::detail {
namespace {

/// A longer default ends its line, so that it does not squeeze the last column of every row.
constexpr size_t widest_default = 20;

std::string plural_of(const std::string& noun) {
  if (noun == "entry") return "other entries of `layers`";
  return noun + (noun.ends_with('s') ? "es" : "s");
}

std::string default_text(const Key& key) {
  if (key.is_required) return "(required)";
  if (!has_default(key)) return "(none)";
  return key.default_value.is_text() ? key.default_value.as_text() : to_text(key.default_value);
}

/// A row for each key, with its description below: a fourth column would not fit a terminal.
std::string key_table(const std::string& heading, const Keys& keys) {
  size_t name_width = heading.size(), default_width = std::string_view("Default").size();
  for (const Key& key : keys) {
    name_width = std::max(name_width, key.name.size());
    if (const size_t width = default_text(key).size(); width <= widest_default)
      default_width = std::max(default_width, width);
  }
  const auto row = [&](std::string name, std::string default_value, const std::string& takes) {
    name.resize(name_width + 2, ' ');
    if (default_value.size() > default_width)
      return name + default_value + "\n" + wrapped(std::string(name.size() + default_width + 2, ' '), takes);
    default_value.resize(default_width + 2, ' ');
    return wrapped(name + default_value, takes);
  };
  std::string text = row(heading, "Default", "Takes");
  for (const Key& key : keys) {
    text += row(key.name, default_text(key), key.type.words);
    if (!key.description.empty()) text += wrapped("    ", key.description);
  }
  return text;
}

std::string topic_text(const std::string& noun, const Topic& topic) {
  std::string title = format_text("{} ({})", topic.name, noun);
  if (!topic.aliases.empty()) title += format_text(", also written {}", topic.aliases);
  std::string text = wrapped("", title) + "\n";
  if (noun == "activation" || (topic.keys && topic.keys->empty())) return text + "It takes no arguments.\n";
  if (!topic.keys) return text + "It does not declare its arguments.\n";
  text += key_table(noun == "section" ? "Key" : "Argument", *topic.keys);
  if (noun == "layer" || noun == "entry") text += "\nIn a model's `layers` it also takes `inputs` and `call`.\n";
  return text;
}

}  // namespace

std::string help_index() {
  std::string text = "`lamina help NAME` explains the arguments and defaults of each of these.\n";
  for (const TopicGroup& group : config_topics()) {
    std::string names;
    for (const Topic& topic : group.topics) names += topic.name + " ";
    text += "\n" + plural_of(group.noun) + ":\n" + wrapped("  ", names);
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
