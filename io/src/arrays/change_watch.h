#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "containers/plain_file.h"

namespace lamina::io {

/// Notices when the files of an array are written to while it is read.
class ChangeWatch {
 public:
  /// The file is kept open, as its reader keeps it, so another file may take its name.
  explicit ChangeWatch(std::string path);
  /// For the files that an HDF5 dataset refers to. There may be thousands, so they are looked up by name.
  void add_others(const std::set<std::string>& paths);

  /// Runs `read`, and then refuses if a file has changed. That also explains an error of `read`.
  template <class Read>
  void during(const Read& read) const {
    try {
      read();
    } catch (...) {
      require_none();
      throw;
    }
    require_none();
  }

 private:
  void require_none() const;

  std::string path_;
  std::shared_ptr<const PlainFile> file_;
  FileStamp first_;
  std::vector<std::pair<std::string, FileStamp>> others_;
};

}  // namespace lamina::io
