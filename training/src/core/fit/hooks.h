#pragma once

// How the loops call their callbacks.

#include <lamina/training/callbacks.h>

namespace lamina::detail {

/// A second base for a callback that does nothing but write files.
class FileWriter {
 public:
  virtual ~FileWriter() = default;
  /// The files on the disk that it may come to replace, where their names follow from the epoch or the logs.
  virtual std::vector<std::string> files_in_the_way() const { return {}; }
};

/// A second base for a callback that only looks on. It comes after all others, and is no part of the run: that resumes
/// with it or without it.
class Onlooker {
 public:
  virtual ~Onlooker() = default;
};

using Hook = void (Callback::*)(Progress&);
void notify(const Callbacks& callbacks, Hook hook, Progress& progress);
/// Only the first rank runs the built-in callbacks that write files.
bool takes_part(const Callback& callback);
void require_callbacks(const Callbacks& callbacks);

/// Refuses a plan in which the run or a callback would write over one of `inputs`.
void require_inputs_kept(const FitPlan& plan, const Callbacks& callbacks, const std::vector<std::string>& inputs);

}  // namespace lamina::detail
