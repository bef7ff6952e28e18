#include "data/copies.h"

#include <lamina/graph/error.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <unordered_map>

#include "data/table_facts.h"

namespace lamina::detail {
namespace {

bool have_same_file(const Samples& samples, int64_t one, int64_t other) {
  if (samples.encoding.has_pictures) {
    const std::filesystem::path path = samples.picture_of(one), other_path = samples.picture_of(other);
    return path == other_path || io::read_file(path) == io::read_file(other_path);
  }
  const auto text_of = [&](int64_t item) {
    return plain_text(io::read_decoded(samples.where(item).file, largest_text_bytes));
  };
  return text_of(one) == text_of(other);
}

/// Like `TableFacts::first_copies`, for pictures and for a folder of texts.
Ints first_copies_of_files(const Samples& samples, const Ints& items, const Fingerprints& fingerprints) {
  Ints firsts;
  std::unordered_map<uint32_t, Ints> originals_by_fingerprint;
  for (int64_t row = 0; row < std::ssize(items); ++row) {
    Ints& alike = originals_by_fingerprint[fingerprints[row]];
    // Among 100,000 files, two have the same fingerprint by chance.
    const auto found =
        std::ranges::find_if(alike, [&](int64_t other) { return have_same_file(samples, items[other], items[row]); });
    firsts.push_back(found != alike.end() ? *found : row);
    if (firsts.back() == row) alike.push_back(row);
  }
  return firsts;
}

RowFacts facts_of_rows(const RowFacts& all, const Ints& rows, const char* noun) {
  RowFacts facts = {.count = std::ssize(rows), .order = all.order, .noun = noun};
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

/// Gives how many rows it has left out.
int64_t leave_out_trained_copies(const Ints& firsts, std::vector<Part>& parts) {
  std::vector<bool> trains(parts.size());
  for (const int64_t row : rows_in(parts, Part::train)) trains[firsts[row]] = true;
  for (const int64_t row : rows_in(parts, Part::validation)) {
    if (trains[firsts[row]]) parts[row] = Part::unused;
  }
  return std::ranges::count(parts, Part::unused);
}

std::vector<Part> split_with_copies(const Samples& samples, const Ints& items, const RowFacts& facts,
                                    const SplitRule& rule, std::vector<std::string>& notes) {
  const auto* table = dynamic_cast<const TableFacts*>(&samples);
  const bool has_pictures = samples.encoding.has_pictures;
  const Ints firsts = table != nullptr && !has_pictures ? table->first_copies(items)
                                                        : first_copies_of_files(samples, items, facts.fingerprints);
  Ints originals = numbers_below(facts.count);
  const auto is_copy = [&](int64_t row) { return firsts[row] != row; };
  const auto found = std::ranges::find_if(originals, is_copy);
  if (found == originals.end()) return split_rows(facts, rule, notes);
  const int64_t copy = *found;
  std::erase_if(originals, is_copy);

  const char* thing = has_pictures ? "picture" : (table != nullptr ? "row" : "text");
  const RowFacts different =
      facts_of_rows(facts, originals,
                    has_pictures ? "different pictures" : (table != nullptr ? "different rows" : "different texts"));
  // All ranks must ask for the two places in the same order.
  const Location of_copy = samples.where(items[copy]), of_original = samples.where(items[firsts[copy]]);
  const std::string finding =
      format_text("its {} {} hold only {} different {}{}; {} repeats {}.", facts.count, facts.noun, different.count,
                  thing, different.count == 1 ? "" : "s", of_copy, of_original);

  if (facts.order == RowFacts::Order::by_date) {
    std::vector<Part> parts = split_rows(facts, rule, notes);
    const int64_t left_out = leave_out_trained_copies(firsts, parts);
    require(std::ranges::count(parts, Part::validation) > 0,
            "{} Each of the newest rows is a copy of a training {}, so none is left to validate. Remove the copies, "
            "write `split: random`, or give `data.validation`.",
            finding, thing);
    if (left_out > 0)
      notes.push_back(format_text("{} Validation leaves out the copies of training {}s: {} of its rows.", finding,
                                  thing, left_out));
    return parts;
  }
  if (!rule.fold && rule.way == "last") {
    notes.push_back(
        format_text("{} The last rows must validate, so a copy of a training {} may validate, and flatter the model.",
                    finding, thing));
    return split_rows(facts, rule, notes);
  }
  require(are_enough_to_split(different, rule),
          "{} These are too few to split, and a copy of a training {} cannot show how well the model does on new ones. "
          "Add other {}s, give `data.validation`, or train without validation.",
          finding, thing, thing);
  notes.push_back(format_text("{} The copies of a {} all train, or all validate.", finding, thing));
  const std::vector<Part> of_originals = split_rows(different, rule, notes);
  std::vector<Part> parts;
  for (const int64_t first : firsts)
    parts.push_back(of_originals[std::ranges::lower_bound(originals, first) - originals.begin()]);
  return parts;
}

}  // namespace

std::vector<Part> split_samples(const Samples& samples, Ints items, RowFacts facts, const SplitRule& rule,
                                std::vector<std::string>& notes) {
  if (!rule.splits() || rule.has_first_defaults || facts.order == RowFacts::Order::series)
    return split_rows(facts, rule, notes);
  const auto* table = dynamic_cast<const TableFacts*>(&samples);
  if (facts.order != RowFacts::Order::by_date || table == nullptr || !table->is_newest_first())
    return split_with_copies(samples, items, facts, rule, notes);
  notes.emplace_back("the newest row is first, so validation takes the first rows.");
  std::ranges::reverse(items);
  std::ranges::reverse(facts.classes);
  std::ranges::reverse(facts.fingerprints);
  std::vector<Part> parts = split_with_copies(samples, items, facts, rule, notes);
  std::ranges::reverse(parts);
  return parts;
}

}  // namespace lamina::detail
