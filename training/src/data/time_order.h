#pragma once

#include <lamina/io/internal/tables.h>

#include "data/samples.h"

namespace lamina::detail {

/// Whether a column of dates, in use or not, only rises or only falls.
bool has_sorted_dates(const io::Table& table, const io::Columns& columns);

/// The column that orders a series whose config names none: the first of `candidates` with dates, or else with numbers
/// under a name such as `year`. Without one, refuses a column that suggests that the newest row is first.
std::optional<size_t> find_time(const io::Table& table, const io::Columns& columns,
                                const std::vector<size_t>& candidates, const Names& features);

/// Whether a series has its newest row first. Refuses times that repeat, are in no order or have another step than in
/// training, and notes uneven steps.
/// Where the order of the rows shows how the dates are written, `columns` learns that, and in training `encoding` too.
bool runs_backwards(const io::Table& table, io::Columns& columns, Encoding& encoding, Purpose purpose,
                    std::vector<std::string>& notes);

}  // namespace lamina::detail
