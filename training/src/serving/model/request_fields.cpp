#include "serving/model/request_fields.h"

#include <lamina/graph/error.h>
#include <lamina/io/internal/text.h>

#include <algorithm>

#include "serving/model/json_arrays.h"

namespace lamina::detail {

JsonInstance JsonInstance::of(const io::JsonValue& value) {
  if (value.is_object() && !is_base64_object(value)) return {nullptr, value.members()};
  return {&value};
}

void RequestFields::add(RequestField field) {
  longest_name_ = std::max({longest_name_, field.name.size(), field.alias.size()});
  by_name_[field.name] = fields_.size();
  by_folded_name_.emplace(io::folded(field.name), fields_.size());
  if (!field.alias.empty()) by_name_.emplace(field.alias, fields_.size());
  fields_.push_back(std::move(field));
}

std::string RequestFields::listed() const {
  constexpr size_t most_listed = 10;
  std::string names;
  for (size_t i = 0; i < std::min(fields_.size(), most_listed); ++i)
    names += (i > 0 ? ", " : "") + io::excerpt(fields_[i].name);
  return fields_.size() > most_listed ? format_text("{} and {} more", names, fields_.size() - most_listed) : names;
}

void RequestFields::refuse_lack(const RequestField& field, const JsonInstance& instance) const {
  constexpr size_t most_compared = 100;
  std::vector<std::string> unused;
  for (const auto& member : instance.members) {
    std::string name(member.first.substr(0, most_compared));
    if (unused.size() < most_compared && !by_name_.contains(name)) unused.push_back(std::move(name));
  }
  // A list of the unused names alone would read as if the instance had no others.
  const std::string hint = suggest(field.name, unused);
  refuse("it lacks the {} {}.{}{}", are_columns ? "column" : "input", io::excerpt(field.name),
         hint.ends_with('?') ? hint : "", are_columns ? " Write null for a missing value." : "");
}

FieldValues RequestFields::values_of(const JsonInstance& instance) const {
  FieldValues values(fields_.size());
  if (instance.unnamed != nullptr) {
    if (!takes_unnamed) {
      refuse("expected an object with the {} {}, got {}.", are_columns ? "columns" : "inputs", listed(),
             instance.unnamed->description());
    }
    values[0] = instance.unnamed;
    return values;
  }
  std::vector<std::pair<std::string_view, const io::JsonValue*>> others;
  for (const auto& member : instance.members) {
    // In "inputs", one name comes again in each row, so a vast one must cost nothing.
    if (are_columns && member.first.size() > 4 * longest_name_ + 64) continue;
    const auto found = by_name_.find(std::string(member.first));
    if (found == by_name_.end()) {
      if (!are_columns) refuse("the model has no input {}. It takes {}.", io::excerpt(member.first), listed());
      others.push_back(member);
      continue;
    }
    if (values[found->second] != nullptr) refuse("it has {} twice.", io::excerpt(member.first));
    values[found->second] = member.second;
  }
  const FieldValues exact = values;
  for (const auto& [name, value] : others) {
    const auto found = by_folded_name_.find(io::folded(name));
    if (found == by_folded_name_.end() || exact[found->second] != nullptr) continue;
    if (values[found->second] != nullptr) refuse("it has {} twice.", io::excerpt(fields_[found->second].name));
    values[found->second] = value;
  }
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (values[i] == nullptr && !fields_[i].is_optional) refuse_lack(fields_[i], instance);
  }
  return values;
}

}  // namespace lamina::detail
