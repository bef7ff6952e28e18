#include "data/repeated_rows.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/encoding/categories.h"
#include "data/samples.h"

namespace lamina::detail {
namespace {

/// A hash for each row. With 64 bits, different rows do not share one.
using Keys = std::vector<uint64_t>;

/// A text of more words is a sentence, which does not come again by chance. Some scripts have no spaces.
constexpr size_t most_chance_words = 3, most_chance_bytes = 40;

uint64_t key_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

void join_keys(Keys& keys, const Keys& more) {
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::array both = {keys[i], more[i]};
    keys[i] = key_of({reinterpret_cast<const char*>(both.data()), sizeof both});
  }
}

Keys keys_of_column(const TableColumn& column, const Ints& rows) {
  Keys keys;
  for (const int64_t row : rows) {
    // Adding 0 makes -0 and 0 alike.
    keys.push_back(column.is_missing[row]  ? ~uint64_t{0}
                   : column.values.empty() ? key_of(io::folded(category_name(column.cell(row))))
                                           : std::bit_cast<uint64_t>(column.values[row] + 0.0));
  }
  return keys;
}

/// Each word of a short text counts as a column.
std::array<Keys, most_chance_words> keys_of_words(const io::Table& table, size_t column, const Ints& rows) {
  std::array<Keys, most_chance_words> words;
  for (const int64_t row : rows) {
    const std::string text = plain_text(table.cell(row, column));
    std::string_view rest = text;
    for (Keys& keys : words) {
      const std::string_view word = rest.substr(0, rest.find(' '));
      keys.push_back(key_of(word));
      rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    }
  }
  return words;
}

struct Repeats {
  double different = 0, equal_pairs = 0;
  /// The share of all pairs that are equal.
  double collision = 0;

  explicit Repeats(Keys keys) {
    std::ranges::sort(keys);
    double earlier = 0;
    for (size_t i = 0; i < keys.size(); ++i) {
      earlier = i > 0 && keys[i] == keys[i - 1] ? earlier + 1 : 0;
      different += earlier == 0 ? 1 : 0;
      equal_pairs += earlier;
    }
    const auto count = static_cast<double>(keys.size());
    if (count > 1) collision = equal_pairs / (count * (count - 1) / 2);
  }

  /// Few values that each come often are categories, whatever they look like.
  bool may_be_copies(size_t rows) const {
    return equal_pairs > 0 && different * different >= static_cast<double>(rows);
  }
};

/// The keys of the rows' inputs if the equal ones are copies, and else none.
Keys keys_of_copied_rows(const io::Table& table, const UsedColumns& used, const Ints& rows) {
  const auto for_each_input = [&](const auto& visit) {
    for (const TableColumn& column : used.features) visit(keys_of_column(column, rows));
    for (const size_t column : used.texts) std::ranges::for_each(keys_of_words(table, column, rows), visit);
  };
  Keys inputs(rows.size());
  for_each_input([&](const Keys& keys) { join_keys(inputs, keys); });
  const Repeats found(inputs);
  if (!found.may_be_copies(rows.size())) return {};

  // Independent columns would give this many equal pairs, give or take its root.
  constexpr double margin = 4;
  double expected = found.equal_pairs / found.collision;
  for_each_input([&](const Keys& keys) { expected *= Repeats(keys).collision; });
  if (found.equal_pairs <= margin * (expected + std::sqrt(expected))) return {};

  // Columns that depend on each other give more, but unlike copies such rows often differ in their targets.
  Keys targets(rows.size());
  for (const TableColumn& column : used.targets) join_keys(targets, keys_of_column(column, rows));
  const double differing_by_chance = 1 - Repeats(targets).collision;
  join_keys(targets, inputs);
  const double differing = 1 - Repeats(targets).equal_pairs / found.equal_pairs;
  return margin * differing <= differing_by_chance ? inputs : Keys();
}

std::optional<uint64_t> key_of_sentence(const io::Table& table, const UsedColumns& used, int64_t row) {
  std::string texts;
  bool has_sentence = false;
  for (const size_t column : used.texts) {
    const std::string text = plain_text(table.cell(row, column));
    has_sentence |= text.size() > most_chance_bytes || std::ranges::count(text, ' ') >= int64_t{most_chance_words};
    texts += text + '\0';
  }
  return has_sentence ? std::optional(key_of(texts)) : std::nullopt;
}

/// `keys` has one for each of the `places`, or none.
void link_equal_keys(const Keys& keys, const Ints& places, Ints& firsts) {
  Ints order = numbers_below(std::ssize(keys));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys[i]; });
  for (size_t i = 1; i < order.size(); ++i) {
    if (keys[order[i]] == keys[order[i - 1]]) firsts[places[order[i]]] = firsts[places[order[i - 1]]];
  }
}

}  // namespace

Ints first_copies_of_rows(const io::Table& table, const UsedColumns& used, const Ints& rows) {
  Keys sentences;
  Ints sentence_places, other_places, other_rows;
  for (int64_t place = 0; place < std::ssize(rows); ++place) {
    if (const std::optional<uint64_t> key = key_of_sentence(table, used, rows[place])) {
      sentences.push_back(*key);
      sentence_places.push_back(place);
    } else {
      other_places.push_back(place);
      other_rows.push_back(rows[place]);
    }
  }
  Ints firsts = numbers_below(std::ssize(rows));
  // A sentence is the same row beside any features.
  if (Repeats(sentences).may_be_copies(sentences.size())) link_equal_keys(sentences, sentence_places, firsts);
  link_equal_keys(keys_of_copied_rows(table, used, other_rows), other_places, firsts);
  return firsts;
}

Ints first_equal_texts(const io::Table& table, std::span<const size_t> texts, const Ints& rows) {
  Keys keys(rows.size());
  for (const size_t column : texts) {
    Keys own;
    for (const int64_t row : rows) own.push_back(key_of(plain_text(table.cell(row, column))));
    join_keys(keys, own);
  }
  const Ints places = numbers_below(std::ssize(rows));
  Ints firsts = places;
  link_equal_keys(keys, places, firsts);
  return firsts;
}

}  // namespace lamina::detail
