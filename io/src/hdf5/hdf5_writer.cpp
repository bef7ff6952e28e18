#include <lamina/graph/error.h>
#include <lamina/graph/internal/ir.h>

#include "hdf5/hdf5_driver.h"
#include "hdf5/hdf5_file.h"
#include "hdf5/hdf5_library.h"

namespace lamina::io {
namespace {

using hdf5::Handle;

/// A shared array takes two more calls to write, each of which costs as much as copying a few pages.
constexpr size_t least_shared_bytes = 16 << 10;

template <class Result>
Result written(Result result) {
  if (result < 0) throw Error(format_text("cannot be written: HDF5 failed ({}).", hdf5::last_error()));
  return result;
}

Handle created(hid_t id) { return Handle(written(id)); }

/// HDF5 has no bool; h5py reads this enum as one.
Handle bool_type() {
  Handle type = created(H5Tenum_create(H5T_NATIVE_INT8));
  const int8_t no = 0, yes = 1;
  written(H5Tenum_insert(type, "FALSE", &no));
  written(H5Tenum_insert(type, "TRUE", &yes));
  return type;
}

Handle type_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return created(H5Tcopy(H5T_NATIVE_FLOAT));
    case DType::float64: return created(H5Tcopy(H5T_NATIVE_DOUBLE));
    case DType::int32: return created(H5Tcopy(H5T_NATIVE_INT32));
    case DType::int64: return created(H5Tcopy(H5T_NATIVE_INT64));
    case DType::int8: return created(H5Tcopy(H5T_NATIVE_INT8));
    case DType::bfloat16: return created(H5Tcreate(H5T_OPAQUE, size_of(dtype)));
    default: return bool_type();
  }
}

Handle text_type(size_t bytes) {
  Handle type = created(H5Tcopy(H5T_C_S1));
  written(H5Tset_size(type, bytes));
  written(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

/// Settings for objects without time stamps, so that equal content gives equal bytes.
Handle timeless(hid_t settings_class) {
  Handle settings = created(H5Pcreate(settings_class));
  written(H5Pset_obj_track_times(settings, false));
  return settings;
}

Handle space_of(const Shape& shape) {
  std::vector<hsize_t> lengths;
  for (const Dim dim : shape) lengths.push_back(static_cast<hsize_t>(int64_t{dim}));
  return created(shape.empty() ? H5Screate(H5S_SCALAR) : H5Screate_simple(shape.rank(), lengths.data(), nullptr));
}

}  // namespace

struct Hdf5Writer::State {
  hdf5::LibraryLock lock;
  hdf5::ImageTarget target;  // outlives `file`, which writes to it on closing
  Handle file, group_settings, dataset_settings;

  /// HDF5 could make these itself, but would stamp them with the time.
  void add_groups_above(const std::string& path) const {
    for (size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
      const std::string group = path.substr(0, slash);
      if (written(H5Lexists(file, group.c_str(), H5P_DEFAULT)) > 0) continue;
      created(H5Gcreate2(file, group.c_str(), H5P_DEFAULT, group_settings, H5P_DEFAULT));
    }
  }

  void add_dataset(const std::string& path, hid_t type, const Shape& shape, const void* values) const {
    add_groups_above(path);
    const Handle dataset =
        created(H5Dcreate2(file, path.c_str(), type, space_of(shape), H5P_DEFAULT, dataset_settings, H5P_DEFAULT));
    written(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  }
};

Hdf5Writer::Hdf5Writer() : state_(std::make_unique<State>()) {
  const Handle access = created(H5Pcreate(H5P_FILE_ACCESS));
  written(hdf5::write_to(state_->target, access));
  // This format has checksums on its structure. Damage to the older one can crash a reader.
  written(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18));
  state_->file = created(H5Fcreate(hdf5::memory_file_name, H5F_ACC_TRUNC, timeless(H5P_FILE_CREATE), access));
  state_->group_settings = timeless(H5P_GROUP_CREATE);
  state_->dataset_settings = timeless(H5P_DATASET_CREATE);
}

Hdf5Writer::~Hdf5Writer() = default;

void Hdf5Writer::add_group(const std::string& path) { state_->add_groups_above(path + "/"); }

void Hdf5Writer::add_array(const std::string& path, const Tensor& array) { add_variable(path, detail::widened(array)); }

void Hdf5Writer::add_variable(const std::string& path, const Tensor& array) {
  const bool is_kept = array.dtype() == DType::int8 || array.dtype() == DType::bfloat16;
  const Tensor stored = is_kept ? array : detail::widened(array);
  const std::byte* values = detail::bytes_of(stored);
  state_->target.shared = stored.spec().bytes() >= least_shared_bytes ? stored : Tensor();
  state_->add_dataset(path, type_of(stored.dtype()), stored.shape(), values);
  if (stored.dtype() == DType::bfloat16) add_attribute(path, "dtype", "bfloat16");
}

void Hdf5Writer::add_text(const std::string& path, const std::string& text) {
  state_->add_dataset(path, text_type(text.size() + 1), {}, text.c_str());
}

void Hdf5Writer::add_bytes(const std::string& path, const std::string& bytes) {
  state_->add_dataset(path, H5T_NATIVE_UINT8, {bytes.size()}, bytes.data());
}

void Hdf5Writer::add_attribute(const std::string& path, const std::string& name, const std::string& text) {
  // The text has a variable length, which h5py gives to Keras as a str.
  const Handle type = text_type(H5T_VARIABLE);
  const Handle object = created(H5Oopen(state_->file, path.c_str(), H5P_DEFAULT));
  const Handle attribute = created(H5Acreate2(object, name.c_str(), type, space_of({}), H5P_DEFAULT, H5P_DEFAULT));
  const char* characters = text.c_str();
  written(H5Awrite(attribute, type, static_cast<const void*>(&characters)));
}

FileImage Hdf5Writer::finish() {
  written(H5Fflush(state_->file, H5F_SCOPE_LOCAL));
  state_->file = {};
  FileImage image = std::move(state_->target.image);
  state_.reset();
  return image;
}

}  // namespace lamina::io
