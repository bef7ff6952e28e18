#pragma once

#include <lamina/graph/tensor.h>

#include <filesystem>

namespace lamina::io {

struct TextColumn {
  std::string name;
  std::vector<std::string> cells;
};

/// `csv_text`, but a signed number is no formula, and stays as it is.
std::string csv_cell(std::string_view text);

/// A header, and a row for each sample: the texts, and then each array's values. `names` has, for each array, a name
/// for each of its values in a row. Where it has not, they are `output_0`, or `output_0_0`, `output_0_1`, …
void write_csv(const std::filesystem::path& path, const std::vector<TextColumn>& texts, const Tensors& arrays,
               const std::vector<std::vector<std::string>>& names = {});

}  // namespace lamina::io
