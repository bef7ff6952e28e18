#pragma once

#include <lamina/graph/tensor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

/// The bytes of a file that is yet to be written. It shares the memory of the arrays in it, and holds only the rest.
class FileImage {
 public:
  uint64_t size() const { return parts_.back().offset + parts_.back().own.size(); }
  /// Adds zeros, or drops bytes that come after the last array.
  void resize(uint64_t size);
  void append(std::string_view bytes) { parts_.back().own += bytes; }
  void append(const Tensor& array);

  /// Grows the image if need be. The bytes of an array cannot be overwritten.
  void write(uint64_t offset, std::string_view bytes);
  /// The caller stays within `size`.
  void read(uint64_t offset, char* destination, size_t bytes) const;
  /// All bytes, in order. The views last until the image changes.
  std::vector<std::string_view> pieces() const;

 private:
  /// Bytes of the image's own, and the array that follows them. The last part has no array.
  struct Part {
    uint64_t offset = 0;
    std::string own = {};
    Tensor array = {};
  };

  size_t part_at(uint64_t offset) const;

  std::vector<Part> parts_ = std::vector<Part>(1);
};

}  // namespace lamina::io
