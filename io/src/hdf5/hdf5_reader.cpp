#include <lamina/graph/error.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "containers/input.h"
#include "containers/plain_file.h"
#include "hdf5/hdf5_driver.h"
#include "hdf5/hdf5_file.h"
#include "hdf5/hdf5_heap.h"
#include "hdf5/hdf5_library.h"
#include "hdf5/hdf5_storage.h"

namespace lamina::io {
namespace {

using hdf5::checked;
using hdf5::file_name_of;
using hdf5::Handle;
using hdf5::owned;

/// "" is the root.
std::string absolute(const std::string& path) { return "/" + path; }

/// h5py stores bool as an enum of one byte, with FALSE = 0 and TRUE = 1.
bool is_h5py_bool(hid_t type) {
  const auto has_member = [&](const char* name, int8_t value) {
    int8_t found = 0;
    return H5Tenum_valueof(type, name, &found) >= 0 && found == value;
  };
  return H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 && has_member("FALSE", 0) && has_member("TRUE", 1);
}

/// The type in which HDF5 is asked for the values: it swaps bytes and widens halves itself.
ElementType element_type_of(hid_t type) {
  using Kind = ElementType::Kind;
  const size_t bytes = H5Tget_size(type);
  switch (H5Tget_class(type)) {
    case H5T_FLOAT: return {Kind::floating, bytes <= 4 ? size_t{4} : size_t{8}};
    case H5T_INTEGER:
      return {H5Tget_sign(type) == H5T_SGN_NONE ? Kind::natural : Kind::integer,
              std::bit_ceil(std::min<size_t>(bytes, 8))};
    case H5T_ENUM:
      return is_h5py_bool(type) ? ElementType{Kind::boolean, 1} : element_type_of(owned(H5Tget_super(type)));
    case H5T_STRING: refuse("the dataset holds text, not numbers.");
    case H5T_COMPOUND: refuse("the dataset holds records or complex numbers, not plain numbers.");
    default: refuse("the dataset does not hold plain numbers.");
  }
}

hid_t native_type(ElementType type) {
  if (type.kind == ElementType::Kind::floating) return type.bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  const bool is_signed = type.kind != ElementType::Kind::natural;
  switch (type.bytes) {
    case 1: return is_signed ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8;
    case 2: return is_signed ? H5T_NATIVE_INT16 : H5T_NATIVE_UINT16;
    case 4: return is_signed ? H5T_NATIVE_INT32 : H5T_NATIVE_UINT32;
    default: return is_signed ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64;
  }
}

struct Dataset {
  Handle id, type, space, settings;
  std::vector<hsize_t> lengths = {};
  Shape shape = {};
  /// The files that hold the dataset's values.
  std::set<std::string> files = {};

  void read(hid_t memory_type, hid_t memory_space, hid_t file_space, void* destination) const {
    if (H5Dread(id, memory_type, memory_space, file_space, H5P_DEFAULT, destination) >= 0) return;
    refuse("the dataset is damaged, or compressed in a way that HDF5 lacks here ({}).", hdf5::last_error());
  }

  void read_rows(ElementType element, hsize_t first, hsize_t rows, void* destination) const {
    std::vector<hsize_t> start(lengths.size(), 0), count = lengths;
    start[0] = first;
    count[0] = rows;
    checked(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    read(native_type(element), owned(H5Screate_simple(shape.rank(), count.data(), nullptr)), space, destination);
  }

  /// One row, if it has no chunks.
  std::vector<hsize_t> chunk() const {
    std::vector<hsize_t> extent = lengths;
    extent[0] = 1;
    if (H5Pget_layout(settings) == H5D_CHUNKED) checked(H5Pget_chunk(settings, shape.rank(), extent.data()));
    extent[0] = std::clamp<hsize_t>(extent[0], 1, lengths[0]);
    return extent;
  }

  /// Whole chunks, so that none is unpacked twice.
  hsize_t rows_per_block(size_t row_bytes) const {
    const hsize_t chunk_rows = chunk()[0];
    return chunk_rows * std::max<hsize_t>(1, (size_t{1} << 20) / (chunk_rows * row_bytes));
  }

  void read_in_blocks(ElementType element, ArrayBuilder& builder) const {
    const size_t row_elements = builder.size() / lengths[0];
    const hsize_t block_rows = std::min(rows_per_block(row_elements * element.bytes), lengths[0]);
    const detail::Buffer block = detail::allocate_buffer(block_rows * row_elements * element.bytes);
    for (hsize_t first = 0; first < lengths[0]; first += block_rows) {
      const hsize_t rows = std::min(block_rows, lengths[0] - first);
      read_rows(element, first, rows, block.get());
      builder.append(block.get(), rows * row_elements);
    }
  }
};

/// A link may have led to another file than the one that was opened.
uint64_t bytes_of_file_with(hid_t object) {
  hsize_t bytes = 0;
  checked(H5Fget_filesize(owned(H5Iget_file_id(object)), &bytes));
  return bytes;
}

/// Comes after a failure to open an object.
void refuse_if_too_new(hid_t file, const std::string& path) {
  const std::string cause = hdf5::last_error();
  // From superblock version 2 on, objects' headers have checksums, so an unknown version number is no damage.
  H5F_info2_t facts = {};
  if (cause.find("version") == std::string::npos || H5Fget_info2(file, &facts) < 0 || facts.super.version < 2) return;
  refuse(
      "'/{}' is in a format that is too new for this system's HDF5 {}.{}.{} ({}). Write the file in an older format, "
      "as h5py does with libver=('earliest', 'v110').",
      path, H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE, cause);
}

}  // namespace

struct Hdf5Reader::State {
  hdf5::LibraryLock lock;
  Reach reach = Reach::this_file;
  /// Unless the file was opened by its path. It outlives `file`.
  ByteRange range;
  Handle file;
  uint64_t file_bytes = 0;
  std::vector<std::string> paths;
  std::optional<hdf5::GlobalHeap> heap;

  std::string bytes_at(uint64_t offset, uint64_t count) const {
    void* descriptor = nullptr;
    if (!range.read) checked(H5Fget_vfd_handle(file, H5P_DEFAULT, &descriptor));
    const auto on_disk = !range.read ? std::make_unique<PlainFile>(*static_cast<int*>(descriptor)) : nullptr;
    const uint64_t size = on_disk ? on_disk->size() : range.size;
    require(offset <= size && count <= size - offset, "the HDF5 file is damaged: an attribute lies outside it.");
    std::string bytes(count, '\0');
    on_disk ? on_disk->read(offset, bytes.data(), count) : range.read(offset, bytes.data(), count);
    return bytes;
  }

  void adopt(Handle opened) {
    file = std::move(opened);
    file_bytes = bytes_of_file_with(file);
  }

  /// Follows no link but a hard one.
  std::vector<std::string> walk() const {
    struct Walk {
      std::vector<std::string> paths;
      std::string first_link;
    } found;
    const auto visit = [](hid_t, const char* path, const H5L_info_t* link, void* data) -> herr_t {
      auto& walk = *static_cast<Walk*>(data);
      if (link->type != H5L_TYPE_HARD && walk.first_link.empty()) walk.first_link = path;
      constexpr size_t longest_path = 2048;  // HDF5 recurses on the stack
      return walk.paths.emplace_back(path).size() > longest_path ? 1 : 0;
    };
    // For any other order HDF5 1.10 makes a table of a group's links, and frees it wrongly if the group is damaged.
    require(checked(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit, &found)) == 0,
            "the HDF5 file's groups are nested too deeply.");
    require(reach == Reach::other_files || found.first_link.empty(),
            "'/{}' is a link, and lamina follows no link in a model file.", found.first_link);
    std::ranges::sort(found.paths);
    return found.paths;
  }

  /// Nothing if the attribute holds other values.
  std::optional<std::vector<std::string>> read_texts(const std::string& path, const std::string& name) {
    const Handle attribute =
        owned(H5Aopen_by_name(file, absolute(path).c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
    const Handle type = owned(H5Aget_type(attribute));
    const auto count = static_cast<uint64_t>(checked(H5Sget_simple_extent_npoints(owned(H5Aget_space(attribute)))));
    std::vector<std::string> texts;
    if (count == 0) return texts;
    if (H5Tget_class(type) != H5T_STRING) return {};
    const size_t width = H5Tget_size(type);
    require(width <= file_bytes / count, "the HDF5 file is damaged: an attribute is longer than the file.");
    if (H5Tis_variable_str(type) > 0) {
      if (!heap) heap.emplace(file, [this](uint64_t offset, uint64_t bytes) { return bytes_at(offset, bytes); });
      return heap->texts_of(attribute, count);
    }
    std::string all(count * width, '\0');
    checked(H5Aread(attribute, type, all.data()));
    for (size_t i = 0; i < count; ++i) texts.emplace_back(&all[i * width], strnlen(&all[i * width], width));
    return texts;
  }

  Dataset open_dataset(const std::string& path, hid_t access = H5P_DEFAULT) const {
    Handle id = owned(H5Dopen2(file, absolute(path).c_str(), access));
    Handle settings = owned(H5Dget_create_plist(id));
    const H5D_layout_t layout = H5Pget_layout(settings);
    // This comes first: to tell a virtual dataset's shape, HDF5 opens its sources.
    const bool stored_elsewhere = layout == H5D_VIRTUAL || H5Pget_external_count(settings) > 0;
    require(!stored_elsewhere || reach == Reach::other_files,
            "the dataset is stored in another file, and lamina reads nothing outside a model file.");
    Handle type = owned(H5Dget_type(id)), space = owned(H5Dget_space(id));
    require(H5Sget_simple_extent_type(space) != H5S_NULL, "the dataset has no shape and no values.");

    Dataset dataset = {std::move(id), std::move(type), std::move(space), std::move(settings)};
    dataset.lengths.resize(checked(H5Sget_simple_extent_ndims(dataset.space)));
    checked(H5Sget_simple_extent_dims(dataset.space, dataset.lengths.data(), nullptr));
    for (const hsize_t length : dataset.lengths) dataset.shape.emplace_back(std::min<hsize_t>(length, INT64_MAX));

    // Values that were never written take no room, and read as the fill value.
    const bool is_plain = layout != H5D_CHUNKED && H5Dget_storage_size(dataset.id) > 0;
    const uint64_t most_bytes =
        stored_elsewhere ? UINT64_MAX : bytes_of_file_with(dataset.id) * (is_plain ? 1 : best_compression);
    require_room(dataset.shape, H5Tget_size(dataset.type), most_bytes);
    if (reach == Reach::other_files) {
      // A link may have led to a file that is still being written.
      if (const std::string own = file_name_of(dataset.id); own != file_name_of(file))
        located({own}, [&] { hdf5::open_on_disk(own); });
      dataset.files = hdf5::checked_storage(dataset.id);
    }
    return dataset;
  }
};

Hdf5Reader::Hdf5Reader(const std::filesystem::path& path, Reach reach) : state_(std::make_unique<State>()) {
  state_->reach = reach;
  state_->adopt(hdf5::open_on_disk(path));
  if (reach == Reach::this_file) state_->paths = state_->walk();
}

Hdf5Reader::Hdf5Reader(ByteRange bytes) : state_(std::make_unique<State>()) {
  require(bytes.size > 0, "the HDF5 file is empty.");
  state_->range = std::move(bytes);
  state_->adopt(hdf5::open_range(state_->range));
  state_->paths = state_->walk();
}

Hdf5Reader::~Hdf5Reader() = default;

Hdf5Reader::Kind Hdf5Reader::kind_of(const std::string& path) const {
  const Handle object(H5Oopen(state_->file, absolute(path).c_str(), H5P_DEFAULT));
  if (object < 0) {
    refuse_if_too_new(state_->file, path);
    return Kind::other;
  }
  const H5I_type_t type = H5Iget_type(object);
  if (type == H5I_GROUP) return Kind::group;
  return type == H5I_DATASET ? Kind::dataset : Kind::other;
}

std::vector<std::string> Hdf5Reader::paths() const {
  return state_->reach == Reach::this_file ? state_->paths : state_->walk();
}

ElementType Hdf5Reader::element_type(const std::string& dataset) const {
  return element_type_of(state_->open_dataset(dataset).type);
}

Shape Hdf5Reader::shape_of(const std::string& dataset) const { return state_->open_dataset(dataset).shape; }

Tensor Hdf5Reader::read_array(const std::string& dataset, std::optional<DType> dtype) const {
  const Dataset source = state_->open_dataset(dataset);
  const ElementType element = element_type_of(source.type);
  ArrayBuilder builder({.shape = source.shape, .element = element}, dtype);
  if (builder.size() == 0) return builder.result();
  if (builder.needs_no_conversion()) {
    source.read(native_type(element), H5S_ALL, H5S_ALL, detail::bytes_of(builder.result()));
  } else if (source.shape.empty()) {
    uint64_t scalar = 0;
    source.read(native_type(element), H5S_ALL, H5S_ALL, &scalar);
    builder.append(reinterpret_cast<std::byte*>(&scalar), 1);
  } else {
    source.read_in_blocks(element, builder);
  }
  return builder.result();
}

StoredRows Hdf5Reader::stored_rows(const std::string& dataset) const {
  Dataset opened = state_->open_dataset(dataset);
  require(!opened.shape.empty() && opened.lengths[0] > 0, "the dataset has no rows.");
  const std::vector<hsize_t> chunk = opened.chunk();
  const bool rows_lie_whole =
      H5Pget_nfilters(opened.settings) == 0 && std::equal(chunk.begin() + 1, chunk.end(), opened.lengths.begin() + 1);
  if (rows_lie_whole) {
    // With a cache, HDF5 would read a whole chunk for each row. Only the first to open a dataset can set that.
    const Handle access = owned(H5Pcreate(H5P_DATASET_ACCESS));
    checked(H5Pset_chunk_cache(access, 0, 0, H5D_CHUNK_CACHE_W0_DEFAULT));
    opened = {};
    opened = state_->open_dataset(dataset, access);
  }
  const std::shared_ptr<const Dataset> source(new Dataset(std::move(opened)), [](const Dataset* unused) {
    const hdf5::LibraryLock lock;
    delete unused;
  });
  const ElementType element = element_type_of(source->type);
  StoredRows rows = {{.shape = source->shape, .element = element},
                     [source, element](int64_t first, int64_t count, std::byte* destination) {
                       const hdf5::LibraryLock lock;
                       source->read_rows(element, first, count, destination);
                     }};
  rows.files = source->files;
  rows.rows_together = rows_lie_whole ? 1 : static_cast<int64_t>(chunk[0]);
  // Storage that was never written, or that lies in other files, has no offset.
  const haddr_t offset = H5Dget_storage_size(source->id) > 0 ? H5Dget_offset(source->id) : HADDR_UNDEF;
  if (offset != HADDR_UNDEF && H5Pget_external_count(source->settings) == 0 &&
      H5Tequal(source->type, native_type(element)) > 0 && file_name_of(source->id) == file_name_of(state_->file)) {
    rows.offset = offset;
  }
  return rows;
}

std::string Hdf5Reader::read_text(const std::string& dataset) const {
  const Dataset source = state_->open_dataset(dataset);
  require(source.shape.empty() && H5Tget_class(source.type) == H5T_STRING && H5Tis_variable_str(source.type) == 0,
          "the dataset is not one string of fixed length.");
  std::string text(H5Tget_size(source.type), '\0');
  source.read(source.type, H5S_ALL, H5S_ALL, text.data());
  text.resize(std::strlen(text.c_str()));
  return text;
}

std::string Hdf5Reader::read_bytes(const std::string& dataset) const {
  const Dataset source = state_->open_dataset(dataset);
  const size_t width = H5Tget_size(source.type);
  require(H5Tget_class(source.type) == H5T_OPAQUE || (H5Tget_class(source.type) == H5T_INTEGER && width == 1),
          "the dataset does not hold bytes.");
  std::string bytes(width * size_t(source.shape.elements()), '\0');
  source.read(source.type, H5S_ALL, H5S_ALL, bytes.data());
  return bytes;
}

bool Hdf5Reader::has_attributes(const std::string& path) const {
  const auto stop = [](hid_t, const char*, const H5A_info_t*, void*) -> herr_t { return 1; };
  return checked(H5Aiterate_by_name(state_->file, absolute(path).c_str(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, stop,
                                    nullptr, H5P_DEFAULT)) > 0;
}

bool Hdf5Reader::has_attribute(const std::string& path, const std::string& name) const {
  return checked(H5Aexists_by_name(state_->file, absolute(path).c_str(), name.c_str(), H5P_DEFAULT)) > 0;
}

std::string Hdf5Reader::text_attribute(const std::string& path, const std::string& name) const {
  if (!has_attribute(path, name)) return "";
  const std::optional<std::vector<std::string>> texts = state_->read_texts(path, name);
  return texts && texts->size() == 1 ? texts->front() : "";
}

std::vector<std::string> Hdf5Reader::text_list_attribute(const std::string& path, const std::string& name) const {
  std::optional<std::vector<std::string>> texts = state_->read_texts(path, name);
  if (!texts) refuse("the attribute '{}' of /{} is no list of names.", name, path);
  return std::move(*texts);
}

}  // namespace lamina::io
