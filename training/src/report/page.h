#pragma once

#include <lamina/layers/network.h>

#include "report/assessment.h"
#include "report/columns.h"
#include "report/curves.h"

namespace lamina::detail {

struct Report {
  std::string title;
  Network model;
  NumberedHistory history = {};
  /// Why the run ended early, if it did.
  std::string failure = {};
  Outcome outcome = {};
  Assessment assessment = {};
  std::vector<ColumnFacts> columns = {};
  Config config = {};
};

/// One page that needs no other file, and has no script.
std::string report_html(const Report& report);

}  // namespace lamina::detail
