#include "jobs/defaults/free_text.h"

#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/lookup.h>

#include <algorithm>
#include <unordered_map>

#include "data/column_learning.h"
#include "data/source_opening.h"

namespace lamina::detail {
namespace {

/// Chinese and Japanese have no spaces, but three bytes a character, and about two characters a word.
int64_t unspaced_words(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return byte >= 0xE3 && byte < 0xEA; }) / 2;
}

int64_t spaced_words(std::string_view text) {
  int64_t words = 0;
  for (size_t i = 0; i < text.size(); ++i) words += text[i] != ' ' && (i == 0 || text[i - 1] == ' ') ? 1 : 0;
  return words;
}

bool lacks_spaces(const std::vector<std::string>& texts) {
  int64_t lead = 0;
  for (const std::string& text : texts) lead += unspaced_words(text) - spaced_words(text);
  return lead > 0;
}

/// How many tokens are not rare, up to as many as a step can afford.
int64_t common_tokens(const std::vector<std::string>& texts) {
  constexpr int most_tokens = 5'000, special_tokens = 2;
  const TextVectorization layer({.max_tokens = most_tokens, .split = lacks_spaces(texts) ? "character" : "whitespace"});
  TextReader& reader = *as_text_reader(layer);
  reader.adapt(texts);
  Ints counts(reader.number_count());
  // One at a time, no text is padded to the longest.
  for (const std::string& text : texts) {
    for (const int32_t id : reader.ids({text}).to_vector<int32_t>()) ++counts[id];
  }
  return std::count_if(counts.begin() + special_tokens, counts.end(),
                       [](int64_t count) { return count >= fewest_rows_of_category; });
}

bool holds_free_text(const TableColumn& column) {
  std::unordered_map<std::string_view, int64_t> counts;
  int64_t cells = 0, words = 0, rare_cells = 0;
  for (int64_t row = 0; row < column.table->rows(); ++row) {
    if (!column.is_missing[row]) ++counts[column.cell(row)];
  }
  for (const auto& [text, count] : counts) {
    cells += count;
    words += std::max(spaced_words(text), unspaced_words(text));
    rare_cells += count < fewest_rows_of_category ? count : 0;
  }
  // As categories, the rare texts would all be lost. Sentences that come again still share what their words mean.
  const int64_t different = std::ssize(counts);
  const bool has_phrases = 4 * rare_cells > cells && words >= 2 * different,
             has_sentences = different > 100 && words >= 4 * different;
  if (counts.size() <= few_categories || !(has_phrases || has_sentences)) return false;
  std::vector<std::string> texts;
  for (int64_t row = 0; row < column.table->rows(); ++row) texts.emplace_back(column.cell(row));
  return common_tokens(texts) > 0;
}

}  // namespace

InputColumns input_columns(const Source& source) {
  const Encoding encoding = open_source(source.csv, {.source = source}, Purpose::learning)->encoding;
  InputColumns inputs = {encoding.texts, !encoding.features.empty(), encoding.left_out};
  const auto may_be_text = [&](const ColumnEncoding& column) {
    const auto names_it = [&](const std::string& name) { return io::folded(name) == io::folded(column.name); };
    return column.is_category() && std::ranges::none_of(source.categorical, names_it);
  };
  if (!inputs.texts.empty() || std::ranges::none_of(encoding.features, may_be_text)) return inputs;
  const io::Table table = io::read_table(source.csv, table_options(encoding, Purpose::learning));
  const io::Columns columns(table, spelling_of(encoding));
  for (const ColumnEncoding& column : encoding.features) {
    if (may_be_text(column) && holds_free_text(read_column(table, columns, column)))
      inputs.texts.push_back(column.name);
  }
  inputs.has_others = inputs.texts.size() < encoding.features.size();
  return inputs;
}

Config vectorization_for(const std::vector<std::string>& texts) {
  Config arguments = Config::map({{"max_tokens", 1 + std::max<int64_t>(common_tokens(texts), 1)}});
  if (lacks_spaces(texts)) arguments.set("split", "character");
  arguments.set("output_mode", "multi_hot");
  return arguments;
}

}  // namespace lamina::detail
