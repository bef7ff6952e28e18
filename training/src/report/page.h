#pragma once

#include <lamina/layers/network.h>

#include "report/confusion.h"
#include "report/curves.h"

namespace lamina::detail {

struct Report {
  std::string title;
  Network model;
  NumberedHistory history = {};
  /// Why the run ended early, if it did.
  std::string failure = {};
  std::vector<Confusion> confusions = {};
  /// What the confusions count: "the 200 validation rows".
  std::string counted_rows = {};
  Config config = {};
  /// A federated run's epochs are rounds.
  bool is_federated = false;
};

/// One page that needs no other file, and has no script.
std::string report_html(const Report& report);

}  // namespace lamina::detail
