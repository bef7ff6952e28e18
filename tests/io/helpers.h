#pragma once

#include <lamina/graph/error.h>
#include <lamina/graph/tensor.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::io_test {

namespace fs = std::filesystem;

inline std::string fixture(const std::string& name) { return test::source_path("tests/io/fixtures/") + name; }

/// A new folder, removed with all that it holds.
class Folder {
 public:
  Folder() {
    std::string pattern = fs::temp_directory_path() / "lamina-io-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { fs::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ / name; }
  auto file_count() const { return std::distance(fs::directory_iterator(path_), {}); }

  /// Returns the file's path.
  std::string add(const std::string& name, const std::string& content) const {
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

 private:
  fs::path path_;
};

inline std::string content_of(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// The message of the InputError that `action` throws.
template <class Action>
std::string refusal(Action&& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(not refused)";
}

inline bool same_array(const Tensor& a, const Tensor& b) {
  return a.spec() == b.spec() && a.to_vector<double>() == b.to_vector<double>();
}

}  // namespace lamina::io_test
