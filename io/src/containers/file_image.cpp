#include "containers/file_image.h"

#include <lamina/graph/error.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>

namespace lamina::io {
namespace {

std::string_view view_of(const Tensor& array) {
  return array.defined() ? std::string_view(detail::elements_of<char>(array), array.spec().bytes()) : "";
}

}  // namespace

size_t FileImage::part_at(uint64_t offset) const {
  return std::ranges::upper_bound(parts_, offset, {}, &Part::offset) - parts_.begin() - 1;
}

void FileImage::resize(uint64_t size) {
  if (size < parts_.back().offset) throw Error("a file's image cannot end inside an array.");
  parts_.back().own.resize(size - parts_.back().offset);
}

void FileImage::append(const Tensor& array) {
  const uint64_t end = size() + array.spec().bytes();
  parts_.back().array = array;
  parts_.push_back({end});
}

void FileImage::write(uint64_t offset, std::string_view bytes) {
  if (offset + bytes.size() > size()) resize(offset + bytes.size());
  Part& part = parts_[part_at(offset)];
  if (offset + bytes.size() > part.offset + part.own.size()) throw Error("a file's image cannot change an array.");
  std::ranges::copy(bytes, part.own.data() + (offset - part.offset));
}

void FileImage::read(uint64_t offset, char* destination, size_t bytes) const {
  size_t index = part_at(offset), skipped = offset - parts_[index].offset;
  for (size_t done = 0; done < bytes; ++index) {
    for (const std::string_view piece : {std::string_view(parts_.at(index).own), view_of(parts_[index].array)}) {
      const size_t first = std::min(skipped, piece.size());
      done += piece.copy(destination + done, bytes - done, first);
      skipped -= first;
    }
  }
}

std::vector<std::string_view> FileImage::pieces() const {
  std::vector<std::string_view> all;
  for (const Part& part : parts_) all.insert(all.end(), {part.own, view_of(part.array)});
  std::erase(all, "");
  return all;
}

}  // namespace lamina::io
