#pragma once
#include <lamina/graph/error.h>

#include <filesystem>
#include <memory>

#include "hub/names.h"

namespace lamina::io {

/// Downloads are still to come.
class Snapshot {
 public:
  static std::shared_ptr<Snapshot> of(const HubName&) { refuse("downloads are not built yet. Name a folder."); }
  std::string commit() const { return ""; }
  std::string repository() const { return ""; }
  bool has(const std::string&) { return false; }
  std::filesystem::path fetch(const std::string&) { return {}; }
  void require_known(const std::string&) {}
};

}  // namespace lamina::io
