#pragma once

#include "base/recent_list.h"
#include "compiler/executable.h"

namespace lamina::detail {

/// The executables of one program, by the arguments' shapes and the device.
class PlanCache {
 public:
  /// With as many `arguments` as the graph has inputs, the variables are left alone: their values go in and come out.
  std::shared_ptr<const Executable> get(const Program& program, const Tensors& arguments);

 private:
  struct Entry {
    Specs arguments;
    const std::string* device;
    uint64_t registry_version;
    std::unique_ptr<const Executable> executable;
  };

  RecentList<Entry> entries_{32};
};

}  // namespace lamina::detail
