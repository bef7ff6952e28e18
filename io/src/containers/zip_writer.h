#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

struct ZipMember {
  std::string name;
  /// The content, piece by piece.
  std::vector<std::string_view> pieces;
};
/// Without compression, as Keras does: weights hardly shrink.
void write_zip(const std::filesystem::path& path, const std::vector<ZipMember>& members);

}  // namespace lamina::io
