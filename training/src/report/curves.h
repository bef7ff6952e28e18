#pragma once

#include <lamina/training/callbacks.h>

#include "report/outcome.h"

namespace lamina::detail {

/// The logs of each epoch, with its number from 0.
using NumberedHistory = std::vector<std::pair<int, Logs>>;

/// A chart for each log, shared with its `val_` log, and a table of their last, least and greatest values.
std::string curves_html(const NumberedHistory& history, const Outcome& outcome);

}  // namespace lamina::detail
