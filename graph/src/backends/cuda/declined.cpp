#include "backends/cuda/declined.h"

#include <lamina/graph/error.h>

#include <mutex>
#include <set>

namespace lamina::cuda {

void warn_of_decline(const char* library, const std::string& work, const std::string& status) {
  static std::mutex mutex;
  static auto* const named = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (named->insert(library + work).second)
    warn(format_text("{} has no plan for {} ({}). A slower kernel runs instead.", library, work, status));
}

}  // namespace lamina::cuda
