#include "arrays/change_watch.h"

namespace lamina::io {

ChangeWatch::ChangeWatch(std::string path)
    : path_(std::move(path)), file_(std::make_shared<PlainFile>(path_)), first_(file_->stamp()) {}

void ChangeWatch::add_others(const std::set<std::string>& paths) {
  for (const std::string& path : paths) {
    if (const FileStamp stamp = stamp_of(path); !stamp.is_of_same_file(first_)) others_.emplace_back(path, stamp);
  }
}

void ChangeWatch::require_none() const {
  require_unchanged(first_, file_->stamp(), path_);
  for (const auto& [path, first] : others_) require_unchanged(first, stamp_of(path), path);
}

}  // namespace lamina::io
