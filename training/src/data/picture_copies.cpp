#include "data/picture_copies.h"

#include <lamina/graph/error.h>
#include <lamina/io/internal/containers.h>

#include <algorithm>
#include <unordered_map>

namespace lamina::detail {
namespace {

struct Copies {
  /// The row in which each different picture first occurs.
  Ints originals;
  /// For each row, its picture's place in `originals`.
  Ints places;
  /// The first row that is a copy.
  std::optional<int64_t> first;
};

Copies copies_among(const Samples& samples, const Ints& items, const Fingerprints& fingerprints) {
  Copies copies;
  std::unordered_map<uint32_t, Ints> places_by_fingerprint;
  for (int64_t row = 0; row < std::ssize(items); ++row) {
    const std::filesystem::path path = samples.picture_of(items[row]);
    Ints& alike = places_by_fingerprint[fingerprints[row]];
    // Among 100,000 files, two have the same fingerprint by chance.
    const auto found = std::ranges::find_if(alike, [&](int64_t place) {
      const std::filesystem::path other = samples.picture_of(items[copies.originals[place]]);
      return other == path || io::read_file(other) == io::read_file(path);
    });
    if (found != alike.end()) {
      copies.places.push_back(*found);
      if (!copies.first) copies.first = row;
      continue;
    }
    alike.push_back(std::ssize(copies.originals));
    copies.places.push_back(alike.back());
    copies.originals.push_back(row);
  }
  return copies;
}

RowFacts facts_of_rows(const RowFacts& all, const Ints& rows) {
  RowFacts facts = {.count = std::ssize(rows), .order = all.order, .noun = "different pictures"};
  for (const int64_t row : rows) {
    facts.classes.push_back(all.classes[row]);
    facts.fingerprints.push_back(all.fingerprints[row]);
  }
  return facts;
}

bool are_enough_to_split(const RowFacts& facts, SplitRule rule) {
  rule.trained.clear();
  std::vector<std::string> unused;
  try {
    split_rows(facts, rule, unused);
  } catch (const InputError&) {
    return false;
  }
  return true;
}

}  // namespace

std::vector<Part> split_pictures(const Samples& samples, const Ints& items, const RowFacts& facts,
                                 const SplitRule& rule, std::vector<std::string>& notes) {
  if (!rule.splits() || rule.has_first_defaults) return split_rows(facts, rule, notes);
  const Copies copies = copies_among(samples, items, facts.fingerprints);
  if (!copies.first) return split_rows(facts, rule, notes);

  const RowFacts different = facts_of_rows(facts, copies.originals);
  const bool keeps_last_rows = !rule.fold && (rule.way == "last" || facts.order == RowFacts::Order::by_date);
  const bool keeps_together = !keeps_last_rows && are_enough_to_split(different, rule);
  notes.push_back(format_text(
      "its {} {} hold only {} different {}; {} repeats {}. {}", facts.count, facts.noun, different.count,
      different.count == 1 ? "picture" : "pictures", samples.where(items[*copies.first]),
      samples.where(items[copies.originals[copies.places[*copies.first]]]),
      keeps_together ? "The copies of a picture all train, or all validate."
                     : format_text("{}, so a copy of a training picture may validate, and flatter the model.",
                                   keeps_last_rows ? "The last rows must validate" : "These are too few to split")));
  if (!keeps_together) return split_rows(facts, rule, notes);
  const std::vector<Part> of_originals = split_rows(different, rule, notes);
  std::vector<Part> parts;
  for (const int64_t place : copies.places) parts.push_back(of_originals[place]);
  return parts;
}

}  // namespace lamina::detail
