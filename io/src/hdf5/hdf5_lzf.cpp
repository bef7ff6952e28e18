#include "hdf5/hdf5_lzf.h"

#include <hdf5.h>
#include <lzf.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

namespace lamina::io::hdf5 {
namespace {

constexpr H5Z_filter_t lzf_filter = 32000;

/// Replaces `*buffer` by its unpacked bytes and returns their number, or 0.
size_t unpack(unsigned flags, size_t /*setting_count*/, const unsigned* /*settings*/, size_t packed_bytes,
              size_t* buffer_bytes, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || packed_bytes == 0 || packed_bytes > UINT_MAX) return 0;
  // LZF's longest match repeats 264 bytes for 3, so the second try has room for anything.
  for (const size_t growth : {4, 88}) {
    const auto room = static_cast<unsigned>(std::min<size_t>(growth * packed_bytes, UINT_MAX));
    void* unpacked = H5allocate_memory(room, false);
    if (unpacked == nullptr) return 0;
    const unsigned bytes = lzf_decompress(*buffer, static_cast<unsigned>(packed_bytes), unpacked, room);
    const bool lacks_room = bytes == 0 && errno == E2BIG;
    if (bytes > 0) {
      std::swap(*buffer, unpacked);
      *buffer_bytes = room;
    }
    H5free_memory(unpacked);
    if (!lacks_room) return bytes;
  }
  return 0;
}

}  // namespace

void add_lzf_filter() {
  if (H5Zfilter_avail(lzf_filter) > 0) return;
  const H5Z_class2_t filter = {.version = H5Z_CLASS_T_VERS,
                               .id = lzf_filter,
                               .encoder_present = 0,
                               .decoder_present = 1,
                               .name = "lzf",
                               .can_apply = nullptr,
                               .set_local = nullptr,
                               .filter = unpack};
  H5Zregister(&filter);
}

}  // namespace lamina::io::hdf5
