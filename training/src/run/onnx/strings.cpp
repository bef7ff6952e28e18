#include "run/onnx/strings.h"

#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/tables.h>
#include <lamina/layers/internal/core.h>
#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <set>

#include "core/datasets/splits.h"
#include "data/feature_rows.h"
#include "data/table_file.h"

namespace lamina::detail {
namespace {

/// Small letters, but a capital at the start, and after each space if `each_word`.
icu::UnicodeString capitalized(icu::UnicodeString text, bool each_word) {
  text.toLower(icu::Locale::getRoot());
  for (int32_t i = 0; i < text.length(); i = text.moveIndex32(i, 1)) {
    const UChar32 letter = text.char32At(i);
    if (i == 0 || (each_word && text[i - 1] == u' ')) text.replace(i, U16_LENGTH(letter), u_totitle(letter));
  }
  return text;
}

void add_spellings_of_words(std::set<std::string>& spellings, const std::string& name) {
  const icu::UnicodeString text = icu::UnicodeString::fromUTF8(name);
  const icu::Locale& root = icu::Locale::getRoot();
  UErrorCode status = U_ZERO_ERROR;
  // macOS writes accents apart from their letters.
  const icu::UnicodeString decomposed = icu::Normalizer2::getNFDInstance(status)->normalize(text, status);
  for (const icu::UnicodeString& form : {icu::UnicodeString(text).toLower(root), icu::UnicodeString(text).toUpper(root),
                                         capitalized(text, false), capitalized(text, true), decomposed}) {
    std::string bytes;
    spellings.insert(form.toUTF8String(bytes));
  }
}

/// `category_name` has made "2" of "2.0", and "1.5" of "1,5", so the training file's own cells may be these.
void add_spellings_of_number(std::set<std::string>& spellings, std::string name) {
  if (name.empty() || !io::is_digit(name.back())) return;
  if (const size_t point = name.find('.'); point != std::string::npos) {
    spellings.insert(name.replace(point, 1, ","));
  } else {
    for (const char* zeros : {".0", ".00", ",0", ",00"}) spellings.insert(name + zeros);
  }
}

std::set<std::string> usual_spellings(const ColumnEncoding& column, const Source& source) {
  Names names = {"",  "NA",  "N/A",     "#N/A",    "<NA>",  "NaN",    "NaT",   "NULL",  "None",
                 "?", "\\N", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"};
  if (source.na) names.insert(names.end(), source.na->begin(), source.na->end());
  names.insert(names.end(), column.categories.begin(), column.categories.end());
  std::set<std::string> spellings(names.begin(), names.end());
  for (const std::string& name : names) {
    add_spellings_of_words(spellings, name);
    add_spellings_of_number(spellings, name);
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
