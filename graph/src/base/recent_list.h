#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

namespace lamina::detail {

/// A small cache that drops the entry unused for longest. Safe across threads.
template <class Entry>
class RecentList {
 public:
  using Pointer = std::shared_ptr<const Entry>;

  explicit RecentList(size_t capacity) : capacity_(capacity) {}

  /// Finds an entry, and marks it as the most recent. Gives null if none matches.
  template <class Matches>
  Pointer find(Matches&& matches) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::find_if(entries_.begin(), entries_.end(), [&](const Pointer& entry) { return matches(*entry); });
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front();
  }

  Pointer add(Entry entry) {
    Pointer added = std::make_shared<const Entry>(std::move(entry)), dropped;
    const std::lock_guard lock(mutex_);
    entries_.insert(entries_.begin(), added);
    if (entries_.size() > capacity_) {
      dropped = std::move(entries_.back());
      entries_.pop_back();
    }
    return added;
  }

  /// The entries, the most recent first.
  std::vector<Pointer> all() const {
    const std::lock_guard lock(mutex_);
    return entries_;
  }

 private:
  size_t capacity_;
  mutable std::mutex mutex_;
  std::vector<Pointer> entries_;
};

}  // namespace lamina::detail
