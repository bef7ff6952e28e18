#include "data/feature_rows.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>

#include "core/encoding/column_slots.h"

namespace lamina::detail {
namespace {

/// Empty for a category that the training rows lack. A missing one without a flag is -1.
std::optional<int64_t> slot_of(const ColumnEncoding& encoding, const TableColumn& column, int64_t row) {
  if (column.is_missing[row]) return encoding.has_flag ? encoding.width() - 1 : -1;
  if (const std::optional<int32_t> found = encoding.categories.find(column.cell(row))) return *found;
  // NA is no category here, so this file writes its gaps that way.
  if (encoding.has_flag && column.columns->is_missing(column.cell(row), io::ColumnKind::text))
    return encoding.width() - 1;
  return encoding.has_rare_slot ? std::optional(std::ssize(encoding.categories)) : std::nullopt;
}

void write_slots(const ColumnEncoding& encoding, const TableColumn& column, const Ints& rows, float* target,
                 size_t stride, std::vector<std::string>& notes) {
  Ints unseen;
  for (size_t place = 0; place < rows.size(); ++place) {
    const std::optional<int64_t> slot = slot_of(encoding, column, rows[place]);
    if (!slot) unseen.push_back(rows[place]);
    target[place * stride] = static_cast<float>(slot.value_or(-1));
  }
  if (unseen.empty()) return;
  const size_t more = unseen.size() - 1;
  notes.push_back(format_text("{}: row {}, column {}: {} is not in the training rows, so it is all zeros{}.",
                              column.table->where(unseen[0]), column.table->row_number(unseen[0]),
                              io::excerpt(encoding.name), io::excerpt(column.cell(unseen[0])),
                              more > 0 ? format_text(", as in {} more {}", more, more == 1 ? "row" : "rows") : ""));
}

/// How many bins lie below a value, with the share of its own.
float place_in_bins(const std::vector<double>& edges, double value) {
  value = std::clamp(value, edges.front(), edges.back());
  const auto high = std::upper_bound(edges.begin(), edges.end() - 1, value);
  return static_cast<float>(static_cast<double>(high - edges.begin() - 1) + (value - high[-1]) / (*high - high[-1]));
}

/// RealMLP's smooth clipping, which leaves small values nearly as they are, and keeps all within 3.
double clipped_smoothly(double value) {
  value = std::clamp<double>(value, -FLT_MAX, FLT_MAX);
  return value / std::hypot(1, value / smooth_clipping_bound);
}

/// `target` is all zeros.
void write_numbers(const ColumnEncoding& encoding, const TableColumn& column, const Ints& rows, float* target,
                   size_t stride) {
  const auto weight = static_cast<float>(encoding.weight);
  for (size_t place = 0; place < rows.size(); ++place) {
    const int64_t row = rows[place];
    const bool is_missing = column.is_missing[row];
    const double value = is_missing ? encoding.mean : column.values[row];
    double scaled = (value - encoding.center) / encoding.scale;
    scaled = encoding.weight * (encoding.is_clipped ? clipped_smoothly(scaled) : scaled);
    if (!(std::abs(scaled) <= FLT_MAX)) column.refuse(row, "standardized, it is too large for float32.");
    float* next = target + place * stride;
    *next++ = static_cast<float>(scaled);
    if (!encoding.edges.empty()) *next++ = place_in_bins(encoding.edges, value);
    for (const std::string& name : encoding.calendar) {
      const CalendarPart& part = calendar_part(name);
      const std::span slots(next, part.width());
      if (!is_missing) part.write(value, slots);
      for (float& slot : slots) slot *= weight;
      next += part.width();
    }
    if (!encoding.categories.empty())
      *next++ = static_cast<float>(is_missing ? -1 : encoding.categories.find(code_name(value)).value_or(-1));
    if (encoding.has_flag && is_missing) *next = weight;
  }
}

int64_t id_at(const TableColumn& column, int64_t row) {
  if (column.is_missing[row]) {
    column.refuse(row,
                  "the value is missing, and no mean can stand in for a whole number that the model looks up. Fill it "
                  "in; in training, `missing: drop` leaves its row out.");
  }
  const double value = column.values[row];
  if (std::abs(value) < 0x1p53 && value == std::trunc(value)) return static_cast<int64_t>(value);
  // A double would round it too.
  const std::string digits = category_name(column.cell(row));
  int64_t id = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), id);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    column.refuse(row, format_text("the model takes whole numbers of up to 63 bits with all their digits, got {}.",
                                   io::excerpt(column.cell(row))));
  }
  return id;
}

}  // namespace

std::vector<HeldCell> held_cells(const ColumnEncoding& encoding) {
  const std::vector<double>& edges = encoding.edges;
  require(edges.size() != 1 && std::ranges::adjacent_find(edges, std::greater_equal()) == edges.end() &&
              (encoding.is_category() ? edges.empty() : !encoding.has_rare_slot) &&
              (encoding.kind == "date" || encoding.calendar.empty()),
          "the model's encoding is damaged: the slots of the column {} do not fit.", io::excerpt(encoding.name));
  const auto weight = static_cast<float>(encoding.weight);
  if (encoding.is_category()) return {{HeldCell::Kind::category, static_cast<int32_t>(encoding.width()), weight}};
  std::vector<HeldCell> cells(1);
  if (const auto bins = static_cast<int32_t>(bins_of(encoding)); bins > 0) {
    // The bins together then vary a little more than the number does, however many they are.
    cells.push_back({HeldCell::Kind::bins, bins, weight * 3 / std::sqrt(static_cast<float>(bins)),
                     place_in_bins(edges, encoding.center)});
  }
  for (const std::string& part : encoding.calendar) cells.resize(cells.size() + calendar_part(part).width());
  if (!encoding.categories.empty())
    cells.push_back({HeldCell::Kind::category, static_cast<int32_t>(encoding.categories.size()), weight});
  if (encoding.has_flag) cells.emplace_back();
  return cells;
}

float HeldCell::bin(float value, int32_t slot) const {
  const auto below = static_cast<float>(slot);
  return weight * (std::clamp(value - below, 0.0F, 1.0F) - std::clamp(origin - below, 0.0F, 1.0F));
}

float* FeatureRows::spread(int64_t row, float* target) const {
  const float* value = values.read(row * cells.size(), cells.size()).data();
  for (const HeldCell& cell : cells) {
    if (cell.kind == HeldCell::Kind::number) {
      *target = *value;
    } else if (cell.kind == HeldCell::Kind::bins) {
      for (int32_t slot = 0; slot < cell.slots; ++slot) target[slot] = cell.bin(*value, slot);
    } else {
      std::fill_n(target, cell.slots, 0.0F);
      if (*value >= 0) target[static_cast<int64_t>(*value)] = cell.weight;
    }
    target += cell.slots;
    ++value;
  }
  return target;
}

int64_t FeatureRows::listed_slots() const {
  int64_t count = 0;
  for (const HeldCell& cell : cells) count += cell.kind == HeldCell::Kind::bins ? cell.slots : 1;
  return count;
}

void FeatureRows::list(int64_t row, float* numbers, int32_t* places) const {
  const float* value = values.read(row * cells.size(), cells.size()).data();
  int32_t first = 0;
  const auto add = [&](float number, int32_t slot) {
    *numbers++ = number;
    *places++ = first + slot;
  };
  for (const HeldCell& cell : cells) {
    if (cell.kind == HeldCell::Kind::number) {
      add(*value, 0);
    } else if (cell.kind == HeldCell::Kind::bins) {
      for (int32_t slot = 0; slot < cell.slots; ++slot) add(cell.bin(*value, slot), slot);
    } else {
      add(*value >= 0 ? cell.weight : 0, std::max(static_cast<int32_t>(*value), 0));
    }
    first += cell.slots;
    ++value;
  }
}

FeatureRows features_of(const std::vector<ColumnEncoding>& encodings, const std::vector<TableColumn>& columns,
                        const Ints& rows, std::vector<std::string>& notes) {
  FeatureRows result;
  std::vector<size_t> first_cells;
  for (const ColumnEncoding& encoding : encodings) {
    first_cells.push_back(result.cells.size());
    std::ranges::copy(held_cells(encoding), std::back_inserter(result.cells));
  }
  const size_t stride = result.cells.size();
  std::vector<float> values(rows.size() * stride);
  for (size_t i = 0; i < encodings.size() && !rows.empty(); ++i) {
    if (encodings[i].is_category()) {
      write_slots(encodings[i], columns[i], rows, &values[first_cells[i]], stride, notes);
    } else {
      write_numbers(encodings[i], columns[i], rows, &values[first_cells[i]], stride);
    }
  }
  result.values = HeldValues(std::move(values));
  return result;
}

void add_feature_rows(Examples& examples, FeatureRows features) {
  const auto rows = std::make_shared<const FeatureRows>(std::move(features));
  examples.features = rows;
  examples.fill = [rows](int64_t example, float* values) {
    const auto& [starts, length, rate] = rows->windows;
    const int64_t first = starts != nullptr ? (*starts)[example] : example;
    for (int64_t step = 0; step < length; ++step) values = rows->spread(first + step * rate, values);
  };
  examples.checksum = [rows] {
    uint32_t sum = 0;
    rows->values.for_each_piece([&](size_t /*first*/, std::span<const float> piece) {
      sum = io::checksum({reinterpret_cast<const char*>(piece.data()), piece.size_bytes()}, sum);
    });
    return sum;
  };
}

Ints ids_of(const std::vector<ColumnEncoding>& encodings, const std::vector<TableColumn>& columns, const Ints& rows,
            const std::vector<bool>& is_unused, DType input) {
  const auto holds_ids = [](const ColumnEncoding& encoding) { return encoding.is_whole && encoding.width() == 1; };
  const bool has_only_ids = std::ranges::all_of(encodings, holds_ids);
  const int64_t largest = input == DType::int64
                              ? INT64_MAX
                              : (input == DType::int32 ? INT32_MAX : (input == DType::float64 ? int64_t{1} << 53 : 0));
  bool is_any_large = false;
  for (size_t i = 0; i < encodings.size(); ++i) {
    for (size_t place = 0; encodings[i].is_whole && place < rows.size(); ++place) {
      const int64_t row = rows[place];
      // In a float input with other features, a model may well take this column as a plain number.
      const bool is_plain = is_floating(input) && encodings.size() > 1;
      if (is_unused[row] || (is_plain && !(std::abs(columns[i].values[row]) > most_float32_ids))) continue;
      const int64_t id = id_at(columns[i], row);
      if (id >= -most_float32_ids && id <= most_float32_ids) continue;
      is_any_large = true;
      if (has_only_ids && id <= largest && id >= -largest) continue;
      columns[i].refuse(
          row, format_text("{} would not reach the model's {} input unchanged, so ids would merge. {}", id, input,
                           has_only_ids ? "Give that input `dtype: int64`."
                                        : "Name the column in `text`, for a StringLookup."));
    }
  }
  Ints ids(is_any_large ? rows.size() * encodings.size() : 0);
  for (size_t place = 0; is_any_large && place < rows.size(); ++place) {
    for (size_t i = 0; !is_unused[rows[place]] && i < encodings.size(); ++i)
      ids[place * encodings.size() + i] = id_at(columns[i], rows[place]);
  }
  return ids;
}

}  // namespace lamina::detail
