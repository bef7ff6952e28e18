#pragma once

// Long lists of texts or of numbers, such as vocabularies, are arrays under /lamina/lists. In the JSON each leaves
// `{lamina_list: N, kind, crc32}` in its place.

#include <lamina/graph/config.h>

#include "keras/weights/variable_reader.h"

namespace lamina::io {

class LongListWriter {
 public:
  /// `config` without its long lists, which the writer keeps.
  Config shortened(const Config& config);
  void add_to(Hdf5Writer& file) const;

 private:
  struct List {
    /// The numbers, or the length of each text.
    Tensor numbers;
    /// All texts, one after the other.
    std::optional<std::string> characters = {};
  };

  Config add(const std::vector<Config>& items);

  std::vector<List> lists_;
};

/// Puts the lists back into `config`. Refuses more than `most_items` in all.
void restore_long_lists(Config& config, const VariableReader& file, size_t most_items);

}  // namespace lamina::io
