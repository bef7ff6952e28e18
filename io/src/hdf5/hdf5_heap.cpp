#include "hdf5/hdf5_heap.h"

#include <lamina/graph/error.h>

#include <string_view>

namespace lamina::io::hdf5 {
namespace {

constexpr const char* conversion_name = "lamina: stored string";
/// The text that a file's attributes may come to, since many may point to one long string.
constexpr uint64_t most_text_bytes = uint64_t{1} << 30;

void require_sound(bool holds) { require(holds, "the HDF5 file is damaged: the text of an attribute cannot be read."); }

/// Little-endian.
uint64_t number_in(std::string_view bytes, size_t offset, size_t width) {
  require_sound(width <= 8 && offset + width <= bytes.size());
  uint64_t number = 0;
  for (size_t i = width; i-- > 0;) number = number << 8U | static_cast<unsigned char>(bytes[offset + i]);
  return number;
}

uint64_t padded(uint64_t bytes) { return (bytes + 7) / 8 * 8; }

/// A conversion that leaves a string as the attribute stores it: its length, and its place in the heap.
herr_t keep_as_stored(hid_t from, hid_t to, H5T_cdata_t* call, size_t /*count*/, size_t /*stride*/,
                      size_t /*background_stride*/, void* /*values*/, void* /*background*/, hid_t /*transfer*/) {
  if (call->command != H5T_CONV_INIT) return 0;
  call->need_bkg = H5T_BKG_NO;
  return H5Tget_size(from) == H5Tget_size(to) ? 0 : -1;
}

}  // namespace

GlobalHeap::GlobalHeap(hid_t file, ByteReader read) : read_(std::move(read)) {
  const Handle settings(H5Fget_create_plist(file));
  require_sound(H5Pget_userblock(settings, &base_) >= 0 &&
                H5Pget_sizes(settings, &address_bytes_, &length_bytes_) >= 0);
}

std::vector<std::string> GlobalHeap::texts_of(hid_t attribute, size_t count) {
  const size_t width = 4 + address_bytes_ + 4;
  require_sound(H5Aget_storage_size(attribute) == count * width);
  const Handle type(H5Aget_type(attribute)), as_stored(H5Tcreate(H5T_OPAQUE, width));
  std::string stored(count * width, '\0');
  // The conversion is the whole process's, so it stays no longer than needed.
  require_sound(H5Tregister(H5T_PERS_SOFT, conversion_name, type, as_stored, keep_as_stored) >= 0);
  const herr_t status = H5Aread(attribute, as_stored, stored.data());
  H5Tunregister(H5T_PERS_SOFT, conversion_name, H5I_INVALID_HID, H5I_INVALID_HID, keep_as_stored);
  require_sound(status >= 0);

  std::vector<std::string> texts(count);
  uint64_t all_bytes = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t length = number_in(stored, i * width, 4);
    if (length == 0) continue;
    const Objects& objects = collection_at(number_in(stored, i * width + 4, address_bytes_));
    const auto found = objects.find(number_in(stored, i * width + 4 + address_bytes_, 4));
    all_bytes += length;
    require_sound(found != objects.end() && found->second.size() == length && all_bytes <= most_text_bytes);
    texts[i] = found->second.substr(0, found->second.find('\0'));
  }
  return texts;
}

const GlobalHeap::Objects& GlobalHeap::collection_at(uint64_t address) {
  if (const auto known = collections_.find(address); known != collections_.end()) return known->second;
  // The collection and each object begin with 8 bytes and a length. The object 0 is the free space at the end.
  const uint64_t head_bytes = padded(8 + length_bytes_);
  const std::string head = read_(base_ + address, head_bytes);
  require_sound(head.starts_with("GCOL\x01"));
  const std::string bytes = read_(base_ + address, number_in(head, 8, length_bytes_));
  Objects objects;
  for (uint64_t at = head_bytes; at + head_bytes <= bytes.size() && number_in(bytes, at, 2) != 0;) {
    const uint64_t length = number_in(bytes, at + 8, length_bytes_);
    require_sound(length <= bytes.size() - at - head_bytes);
    objects[number_in(bytes, at, 2)] = bytes.substr(at + head_bytes, length);
    at += head_bytes + padded(length);
  }
  return collections_[address] = std::move(objects);
}

}  // namespace lamina::io::hdf5
