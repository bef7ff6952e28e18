#pragma once

// Ranks that open the same table or folder do not each hold it. The first one reads a table for all, and large rows go
// to one working copy on each machine, from which a rank reads its share of each batch.

#include <lamina/graph/config.h>

#include <functional>

namespace lamina::detail {

/// While it lives, the ranks of a DataParallel read together, so all must open the same sources in the same order. They
/// do not if `settings` differ between them, since those decide what is opened.
class SharedReading {
 public:
  explicit SharedReading(const Config& settings);
  ~SharedReading();
  SharedReading(const SharedReading&) = delete;
  SharedReading& operator=(const SharedReading&) = delete;

 private:
  bool outer_;
};

bool is_reading_shared();

// All the ranks that read together call these. Any other process has only itself to ask.

/// An error in `work` ends the waits of the others.
void among_readers(const std::function<void()>& work);
bool for_any_reader(bool holds);
/// Refuses a source whose checksum is not the first rank's.
void require_same_data(uint32_t checksum, const std::string& path);

}  // namespace lamina::detail
