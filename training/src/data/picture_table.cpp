#include "data/picture_table.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <map>

#include "core/checks/run_start.h"
#include "data/extended_dataset.h"
#include "data/feature_rows.h"
#include "data/picture_files.h"
#include "data/picture_labels.h"
#include "data/shared_reading.h"
#include "data/table_facts.h"

namespace lamina::detail {
namespace {

/// To the code for tables, the column of paths is one of text.
Encoding as_plain_table(Encoding encoding, Purpose purpose) {
  encoding.has_pictures = false;
  encoding.source.text = encoding.source.image;
  if (purpose != Purpose::learning) encoding.texts = encoding.source.image;
  return encoding;
}

class PictureTable final : public Samples, public TableFacts {
 public:
  PictureTable(const std::string& path, Encoding given, Purpose purpose)
      : table_(io::read_table(path, table_options(as_plain_table(given, purpose), purpose))), purpose_(purpose) {
    encoding = std::move(given);
    number_as_in_training(table_, encoding);
    column_ = table_.column(encoding.source.image);
    labels_ = LabelColumns::of(table_, encoding, purpose, notes);
    Encoding plain = as_plain_table(encoding, purpose);
    if (labels_) {
      for (const std::string& name : std::exchange(plain.source.target, {})) {
        if (std::ranges::count(plain.source.drop, name) == 0) plain.source.drop.push_back(name);
      }
      plain.targets.clear();
    }
    rows_ = samples_of_table(table_, std::move(plain), purpose);
    take_from_rows();
    choose_items();
    paths_ = std::make_shared<const Paths>(pictures_named(table_, column_, items_));
    if (purpose != Purpose::learning) return;
    encoding.rounds_pixels = is_worth_rounding(std::ssize(items_), encoding.shape());
    check_repeated_pictures();
  }

  Ints items() const override { return items_; }
  std::vector<Ints> items_by_class() const override {
    std::vector<Ints> classes = rows_->items_by_class();
    for (Ints& members : classes) std::erase_if(members, [&](int64_t item) { return picture_of(item).empty(); });
    return classes;
  }
  bool is_in_time_order() const override { return rows_->is_in_time_order(); }
  bool is_newest_first() const override { return dynamic_cast<const TableFacts&>(*rows_).is_newest_first(); }
  Ints first_copies(const Ints& items) const override {
    return dynamic_cast<const TableFacts&>(*rows_).first_copies(items);
  }
  std::vector<uint32_t> fingerprints(const Ints& items) const override { return file_checksums(*paths_, items); }
  Location where(int64_t item) const override { return table_.where(item); }
  std::filesystem::path picture_of(int64_t item) const override { return (*paths_)[item]; }

  void learn(const Ints& training) override {
    rows_->learn(training);
    take_from_rows();
  }

  Examples examples(const Ints& items, const std::vector<std::string>& keep) const override {
    std::vector<std::string> kept = keep;
    const auto is_of_paths = [&](const std::string& name) { return table_.find(name) == column_; };
    if (purpose_ == Purpose::predicting && std::ranges::none_of(keep, is_of_paths))
      kept.insert(kept.begin(), encoding.source.image);
    Examples result = rows_->examples(items, kept);
    take_notes();
    result.texts.clear();
    result.verbatim_texts.clear();
    result.id_fill = nullptr;
    if (labels_) result.targets = labels_->targets(items);
    add_picture_rows(result, paths_, items, encoding);
    return result;
  }

 private:
  void take_notes() const { std::ranges::move(std::exchange(rows_->notes, {}), std::back_inserter(notes)); }

  void take_from_rows() {
    const Encoding& plain = rows_->encoding;
    encoding.source.header = plain.source.header;
    encoding.numbered_columns = plain.numbered_columns;
    encoding.features = plain.features;
    encoding.left_out = plain.left_out;
    if (!labels_) encoding.targets = plain.targets;
    take_notes();
  }

  bool is_blank(int64_t row) const {
    for (size_t column = 0; column < table_.names().size(); ++column) {
      if (!table_.cell(row, column).empty()) return false;
    }
    return true;
  }

  void choose_items() {
    Ints lacking;
    for (const int64_t row : rows_->items()) {
      if (!is_blank(row)) (labels_ && labels_->lacks_target(row) ? lacking : items_).push_back(row);
    }
    require(!items_.empty(), "every row lacks a value, so none is left.");
    if (lacking.empty()) return;
    if (encoding.source.missing == "error") refuse_at(where(lacking[0]), "a label is missing in this row. Fill it in.");
    notes.push_back(format_text("{}: row {}{} a label, so {} left out.", where(lacking[0]),
                                table_.row_number(lacking[0]),
                                lacking.size() > 1 ? format_text(" and {} more lack", lacking.size() - 1) : " lacks",
                                lacking.size() > 1 ? "they are" : "it is"));
  }

  /// One input with two targets is most likely a list of labels, with a row for each. A model would learn to guess one.
  void check_repeated_pictures() {
    const auto cells_of = [&](int64_t row, const Names& columns) {
      std::vector<std::string> cells;
      for (const std::string& name : columns) cells.push_back(category_name(table_.cell(row, table_.column(name))));
      return cells;
    };
    const Source& source = encoding.source;
    // Weights may share a picture among its targets.
    const bool may_differ = !source.sample_weight.empty() || RunStart::is_resumed_run();
    std::map<std::pair<std::filesystem::path, std::vector<std::string>>, int64_t> first_rows;
    bool is_noted = false;
    for (const int64_t row : items_) {
      const auto [first, is_new] =
          first_rows.try_emplace({picture_of(row).lexically_normal(), cells_of(row, source.features)}, row);
      if (is_new) continue;
      const std::string finding = format_text("row {} names the picture of row {} again", table_.row_number(row),
                                              table_.row_number(first->second));
      if (!may_differ && cells_of(row, source.target) != cells_of(first->second, source.target)) {
        refuse_at(where(row),
                  "{}, with another target. Give each picture one row: with all its labels, as in cat;dog, or with the "
                  "one value that is right.",
                  finding);
      }
      if (!std::exchange(is_noted, true)) notes.push_back(format_text("{}: {}.", where(row), finding));
    }
  }

  io::Table table_;
  Purpose purpose_;
  size_t column_ = 0;
  std::optional<LabelColumns> labels_;
  /// The table as any other, for its targets, features and weights.
  std::unique_ptr<Samples> rows_;
  Ints items_;
  /// By row. It is empty for the rows that are left out.
  std::shared_ptr<const Paths> paths_;
};

}  // namespace

std::unique_ptr<Samples> open_picture_table(const std::string& path, Encoding encoding, Purpose purpose) {
  return std::make_unique<PictureTable>(path, std::move(encoding), purpose);
}

std::vector<Shape> input_shapes(const Encoding& encoding) {
  if (encoding.shape().empty()) return {};
  if (!encoding.has_pictures || encoding.features.empty()) return {encoding.shape()};
  return {encoding.shape(), Encoding{.features = encoding.features}.shape()};
}

Dataset with_features(const Dataset& pictures, const Encoding& encoding, const Examples& examples) {
  const int64_t width = input_shapes(encoding).back()[0];
  const auto rows_of = [features = examples.features, width](std::span<const int64_t> rows) {
    Tensor input = allocate_tensor({{rows.size(), width}});
    for (int64_t i = 0; i < std::ssize(rows); ++i) features->spread(rows[i], elements_of<float>(input) + i * width);
    return input;
  };
  uint32_t checksum = 0;
  for (int64_t row = 0; row < examples.rows; ++row) checksum = io::checksum(rows_of({&row, 1}), checksum);
  require_same_data(checksum, encoding.source.csv);
  return extended(pictures, "features", checksum, [rows_of](const RowRequest& request, Data& batch) {
    if (request.needs_inputs) batch.x.push_back(rows_of(request.rows));
  });
}

}  // namespace lamina::detail
