#include "hdf5/hdf5_storage.h"

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <vector>

namespace lamina::io::hdf5 {
namespace {

namespace fs = std::filesystem;

/// Calls `get(buffer, size)`, which gives the length of a text when it has no buffer.
template <class Get>
std::string text_from(const Get& get) {
  std::string text(checked(get(nullptr, 0)), '\0');
  checked(get(text.data(), text.size() + 1));
  return text;
}

std::vector<hsize_t> lengths_of(hid_t space) {
  std::vector<hsize_t> lengths(checked(H5Sget_simple_extent_ndims(space)));
  checked(H5Sget_simple_extent_dims(space, lengths.data(), nullptr));
  return lengths;
}

bool has_all_chunks(hid_t dataset, hid_t settings, hid_t space) {
  const std::vector<hsize_t> lengths = lengths_of(space);
  std::vector<hsize_t> chunk(lengths.size());
  checked(H5Pget_chunk(settings, static_cast<int>(chunk.size()), chunk.data()));
  hsize_t needed = 1, written = 0;
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    needed *= (lengths[axis] - 1) / std::max<hsize_t>(chunk[axis], 1) + 1;
  checked(H5Dget_num_chunks(dataset, space, &written));
  return written >= needed;
}

/// Whether a mapping of a virtual dataset grows with its sources.
bool is_unlimited(hid_t selection) {
  if (H5Sget_select_type(selection) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(selection) <= 0) return false;
  std::array<hsize_t, H5S_MAX_RANK> count = {}, block = {};
  checked(H5Sget_regular_hyperslab(selection, nullptr, nullptr, count.data(), block.data()));
  return std::ranges::count(count, H5S_UNLIMITED) + std::ranges::count(block, H5S_UNLIMITED) > 0;
}

/// In the name of a virtual dataset's source, "%b" stands for the number of a block, and "%%" for "%".
std::string name_for_block(const std::string& pattern, hsize_t block) {
  std::string name;
  for (size_t i = 0; i < pattern.size(); ++i)
    name += pattern[i] == '%' && pattern[++i] == 'b' ? std::to_string(block) : pattern.substr(i, 1);
  return name;
}

/// Looks in the places that the reference manual gives for H5Pset_virtual_prefix, in their order.
std::string source_file_of(hid_t dataset, const fs::path& name) {
  const fs::path own = file_name_of(dataset);
  if (name == ".") return own;
  const Handle access = owned(H5Dget_access_plist(dataset));
  const fs::path prefix = text_from([&](char* text, size_t size) { return H5Pget_virtual_prefix(access, text, size); });
  const fs::path relative = name.is_absolute() ? name.filename() : name;
  std::error_code ignored;
  for (const fs::path& place :
       {name.is_absolute() ? name : fs::path(), prefix.empty() ? prefix : prefix / relative,
        own.parent_path() / relative, relative, fs::canonical(own, ignored).parent_path() / relative}) {
    if (fs::is_regular_file(place, ignored)) return place;
  }
  refuse("the dataset takes values from {}, and there is no such file. Put it beside {}.", name.string(), own.string());
}

class StorageCheck {
 public:
  void add(hid_t dataset, int depth) {
    files.insert(file_name_of(dataset));
    const Handle settings = owned(H5Dget_create_plist(dataset)), space = owned(H5Dget_space(dataset));
    const auto elements = static_cast<hsize_t>(checked(H5Sget_simple_extent_npoints(space)));
    const H5D_layout_t layout = H5Pget_layout(settings);
    bool is_complete = true;
    if (layout == H5D_VIRTUAL) {
      is_complete = add_sources(dataset, settings, space, depth) >= elements;
    } else if (H5Pget_external_count(settings) > 0) {
      add_raw_files(dataset, settings, elements * H5Tget_size(owned(H5Dget_type(dataset))));
    } else if (elements > 0) {
      is_complete = layout == H5D_CHUNKED ? has_all_chunks(dataset, settings, space) : H5Dget_storage_size(dataset) > 0;
    }
    H5D_fill_value_t fill = H5D_FILL_VALUE_DEFAULT;
    require(is_complete || (H5Pfill_value_defined(settings, &fill) >= 0 && fill == H5D_FILL_VALUE_USER_DEFINED),
            "some of the dataset's values were never written. Write them all, or create it with a fill value.");
  }

  std::set<std::string> files;

 private:
  /// Gives the number of elements that the sources supply.
  hsize_t add_sources(hid_t dataset, hid_t settings, hid_t space, int depth) {
    constexpr int deepest = 8;
    require(depth < deepest, "virtual datasets are nested deeper than the limit of {}.", deepest);
    size_t mappings = 0;
    checked(H5Pget_virtual_count(settings, &mappings));
    hsize_t supplied = 0;
    for (size_t i = 0; i < mappings; ++i) {
      const std::string file =
          text_from([&](char* text, size_t size) { return H5Pget_virtual_filename(settings, i, text, size); });
      const std::string path =
          text_from([&](char* text, size_t size) { return H5Pget_virtual_dsetname(settings, i, text, size); });
      const auto add_block = [&](hsize_t block) {
        return add_source(dataset, source_file_of(dataset, name_for_block(file, block)), name_for_block(path, block),
                          depth);
      };
      const Handle target = owned(H5Pget_virtual_vspace(settings, i));
      if (!is_unlimited(target)) {
        const hsize_t wanted = checked(H5Sget_select_npoints(target));
        require(holds(add_block(0), owned(H5Pget_virtual_srcspace(settings, i)), wanted),
                "the dataset takes more values from {}:{} than that has.", file, path);
        supplied += wanted;
      } else if (name_for_block(file + path, 0) == name_for_block(file + path, 1)) {
        supplied += checked(H5Sget_simple_extent_npoints(add_block(0)));
      } else {
        for (hsize_t block = 0, blocks = blocks_within(target, space); block < blocks; ++block)
          supplied += checked(H5Sget_simple_extent_npoints(add_block(block)));
      }
    }
    return supplied;
  }

  /// Gives the source's dataspace.
  Handle add_source(hid_t dataset, const std::string& file, const std::string& path, int depth) {
    try {
      open_on_disk(file);
      // Once more as HDF5 will, which takes a source that it fails to open for an empty one.
      const Handle access = owned(H5Fget_access_plist(owned(H5Iget_file_id(dataset))));
      const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, access));
      require(opened >= 0, "it cannot be opened ({}).", last_error());
      const Handle source(H5Dopen2(opened, path.c_str(), H5P_DEFAULT));
      require(source >= 0, "it cannot be opened ({}).", last_error());
      add(source, depth + 1);
      return owned(H5Dget_space(source));
    } catch (Error& error) {
      if (depth == 0) error.add_context(format_text("its source {}:{}: ", file, path));
      throw;
    }
  }

  static bool holds(hid_t source_space, hid_t selection, hsize_t wanted) {
    if (H5Sget_select_type(selection) != H5S_SEL_HYPERSLABS)
      return static_cast<hsize_t>(checked(H5Sget_simple_extent_npoints(source_space))) == wanted;
    const std::vector<hsize_t> lengths = lengths_of(source_space);
    std::array<hsize_t, H5S_MAX_RANK> first = {}, last = {};
    checked(H5Sget_select_bounds(selection, first.data(), last.data()));
    return std::equal(lengths.begin(), lengths.end(), last.begin(), std::greater());
  }

  /// How many blocks of an unlimited selection begin inside `space`.
  static hsize_t blocks_within(hid_t selection, hid_t space) {
    std::array<hsize_t, H5S_MAX_RANK> start = {}, stride = {}, count = {};
    checked(H5Sget_regular_hyperslab(selection, start.data(), stride.data(), count.data(), nullptr));
    const std::vector<hsize_t> lengths = lengths_of(space);
    const auto axis = static_cast<size_t>(std::ranges::find(count, H5S_UNLIMITED) - count.begin());
    if (axis >= lengths.size() || lengths[axis] <= start[axis]) return 0;
    return (lengths[axis] - start[axis] - 1) / std::max<hsize_t>(stride[axis], 1) + 1;
  }

  void add_raw_files(hid_t dataset, hid_t settings, hsize_t bytes_left) {
    const Handle access = owned(H5Dget_access_plist(dataset));
    const fs::path prefix = text_from([&](char* text, size_t size) { return H5Pget_efile_prefix(access, text, size); });
    for (int i = 0; i < H5Pget_external_count(settings) && bytes_left > 0; ++i) {
      std::array<char, PATH_MAX> name = {};
      off_t offset = 0;
      hsize_t bytes = 0;
      checked(H5Pget_external(settings, i, name.size() - 1, name.data(), &offset, &bytes));
      bytes = std::min(bytes, bytes_left);
      bytes_left -= bytes;
      const fs::path path = prefix / name.data();
      std::error_code error;
      const uintmax_t size = fs::file_size(path, error);
      require(!error && size >= offset + bytes, "the dataset takes values from {}, which is missing or cut short.",
              path.string());
      files.insert(path);
    }
  }
};

}  // namespace

std::set<std::string> checked_storage(hid_t dataset) {
  StorageCheck check;
  check.add(dataset, 0);
  return std::move(check.files);
}

}  // namespace lamina::io::hdf5
