#include "run/onnx/strings.h"

#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/tables.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <set>

#include "core/datasets/splits.h"
#include "data/feature_rows.h"
#include "data/table_file.h"

namespace lamina::detail {
namespace {

/// Capitalizes the letters whose place `is_capital` picks, and no others.
template <class Choice>
std::string with_capitals(std::string_view name, const Choice& is_capital) {
  std::string text = io::lower_case(std::string(name));
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] >= 'a' && text[i] <= 'z' && is_capital(i)) text[i] = static_cast<char>(text[i] - 'a' + 'A');
  }
  return text;
}

std::set<std::string> usual_spellings(const ColumnEncoding& column, const Source& source) {
  Names names = {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "None", "?"};
  if (source.na) names.insert(names.end(), source.na->begin(), source.na->end());
  names.insert(names.end(), column.categories.begin(), column.categories.end());
  std::set<std::string> spellings;
  for (const std::string& name : names) {
    spellings.insert({name, io::lower_case(name), with_capitals(name, [](size_t) { return true; }),
                      with_capitals(name, [](size_t i) { return i == 0; }),
                      with_capitals(name, [&](size_t i) { return i == 0 || name[i - 1] == ' '; })});
    // A table of floats writes whole numbers so.
    if (!name.empty() && io::is_digit(name.back())) spellings.insert(name + ".0");
  }
  return spellings;
}

io::Table table_of_cells(const std::set<std::string>& cells) {
  std::string text = "cell,other\n";
  for (const std::string& cell : cells) {
    text += '"';
    for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
    text += "\",0\n";
  }
  return {std::move(text), "the categories", {.separator = ',', .header = true, .checks_quotes = false}};
}

}  // namespace

bool refuses_gaps(const Encoding& encoding) {
  return encoding.source.missing ? encoding.source.missing == "error" : encoding.version == 1;
}

// The reader of tables itself says what each spelling means.
StringNumbers category_strings(const ColumnEncoding& column, const Encoding& encoding) {
  const std::set<std::string> spellings = usual_spellings(column, encoding.source);
  const io::Table table = table_of_cells(spellings);
  const io::Columns columns(table, spelling_of(encoding));
  ColumnEncoding renamed = column;
  renamed.name = table.names()[0];
  const TableColumn cells = read_column(table, columns, renamed);
  std::vector<std::string> notes;
  const FeatureRows features = features_of({renamed}, {cells}, numbers_below(table.rows()), notes);
  const std::span<const float> slots = features.values.read(0, spellings.size());

  StringNumbers result = {
      .strings = {}, .numbers = {}, .other = column.has_rare_slot ? std::ssize(column.categories) : -1};
  for (size_t row = 0; const std::string& spelling : spellings) {
    const int64_t slot =
        cells.is_missing[row] && refuses_gaps(encoding) ? refused_string : static_cast<int64_t>(slots[row]);
    ++row;
    // ONNX takes no empty table, so the gap is always listed.
    if (slot == result.other && !spelling.empty()) continue;
    result.strings.push_back(spelling);
    result.numbers.push_back(slot);
  }
  return result;
}

StringNumbers vocabulary_strings(const Layer& reader) {
  require(as_lookup(reader) != nullptr, "ONNX has nothing that hashes strings as {} '{}' does.", reader.class_name(),
          reader.name());
  Config arguments = reader.config().arguments();
  StringNumbers result = {Names::from_config(arguments.take("vocabulary")), {}, refused_string};
  if (arguments.at("num_oov_indices") != Config(0))
    result.other = std::ranges::find(result.strings, arguments.at("oov_token").as_text()) - result.strings.begin();
  if (const Config mask = arguments.take("mask_token");
      mask.is_text() && std::ranges::count(result.strings, mask.as_text()) == 0)
    result.strings.push_back(mask.as_text());
  result.numbers = as_text_reader(reader)->ids(result.strings).to_vector<int64_t>();
  return result;
}

}  // namespace lamina::detail
