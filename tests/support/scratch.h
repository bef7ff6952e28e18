#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace lamina::test {

/// The absolute path of a file in the checkout, and of one in the build folder.
std::string source_path(const std::string& name);
std::string build_path(const std::string& name);

/// A new folder, removed with all that it holds.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  /// Makes the folders on the way, and returns the file's path.
  std::string write(const std::string& name, const std::string& content) const;
  std::string read(const std::string& name) const;
  /// The files and folders in it at any depth, sorted.
  std::vector<std::string> listing(const std::string& folder = "") const;

 private:
  std::string path_;
};

struct Outcome {
  int status;
  std::string out, err;
};
/// Runs a program in `folder`, with no shell in between. A program that a signal ends has the status -1.
Outcome run_program(std::vector<std::string> command, const std::string& folder);

/// What `action` writes to standard error.
std::string standard_error_of(const std::function<void()>& action);
/// The message of the InputError that `action` throws.
std::string refusal(const std::function<void()>& action);

std::vector<std::string> split(const std::string& text, char separator);

}  // namespace lamina::test
