#include <lamina/graph/detail/storage.h>
#include <lamina/graph/error.h>

#include "containers/hdf5_file.h"
#include "containers/hdf5_library.h"

namespace lamina::io {
namespace {

using hdf5::Handle;

template <class Result>
Result checked(Result result) {
  if (result < 0) throw Error(format_text("cannot be written: HDF5 failed ({}).", hdf5::last_error()));
  return result;
}

Handle owned(hid_t id) { return Handle(checked(id)); }

/// HDF5 has no bool; h5py reads this enum as one.
Handle bool_type() {
  Handle type = owned(H5Tenum_create(H5T_NATIVE_INT8));
  const int8_t no = 0, yes = 1;
  checked(H5Tenum_insert(type, "FALSE", &no));
  checked(H5Tenum_insert(type, "TRUE", &yes));
  return type;
}

Handle type_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return owned(H5Tcopy(H5T_NATIVE_FLOAT));
    case DType::float64: return owned(H5Tcopy(H5T_NATIVE_DOUBLE));
    case DType::int32: return owned(H5Tcopy(H5T_NATIVE_INT32));
    case DType::int64: return owned(H5Tcopy(H5T_NATIVE_INT64));
    default: return bool_type();
  }
}

Handle text_type(size_t bytes) {
  Handle type = owned(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, bytes));
  checked(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

Handle space_of(const Shape& shape) {
  std::vector<hsize_t> lengths;
  for (const Dim dim : shape) lengths.push_back(static_cast<hsize_t>(int64_t{dim}));
  return owned(shape.empty() ? H5Screate(H5S_SCALAR) : H5Screate_simple(shape.rank(), lengths.data(), nullptr));
}

}  // namespace

struct Hdf5Writer::State {
  hdf5::LibraryLock lock;
  Handle file, link_settings, dataset_settings;

  void add_dataset(const std::string& path, hid_t type, const Shape& shape, const void* values) const {
    const Handle dataset =
        owned(H5Dcreate2(file, path.c_str(), type, space_of(shape), link_settings, dataset_settings, H5P_DEFAULT));
    checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  }
};

Hdf5Writer::Hdf5Writer() : state_(std::make_unique<State>()) {
  const Handle access = owned(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, size_t{1} << 20, false));
  state_->file = owned(H5Fcreate(hdf5::memory_file_name, H5F_ACC_TRUNC, H5P_DEFAULT, access));
  state_->link_settings = owned(H5Pcreate(H5P_LINK_CREATE));
  checked(H5Pset_create_intermediate_group(state_->link_settings, 1));
  // Without times, equal content gives equal bytes.
  state_->dataset_settings = owned(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_obj_track_times(state_->dataset_settings, false));
}

Hdf5Writer::~Hdf5Writer() = default;

void Hdf5Writer::add_group(const std::string& path) {
  owned(H5Gcreate2(state_->file, path.c_str(), state_->link_settings, H5P_DEFAULT, H5P_DEFAULT));
}

void Hdf5Writer::add_array(const std::string& path, const Tensor& array) {
  const std::byte* values = detail::bytes_of(array);
  state_->add_dataset(path, type_of(array.dtype()), array.shape(), values);
}

void Hdf5Writer::add_text(const std::string& path, const std::string& text) {
  state_->add_dataset(path, text_type(text.size() + 1), {}, text.c_str());
}

void Hdf5Writer::add_attribute(const std::string& path, const std::string& name, const std::string& text) {
  // Of variable length, which h5py gives to Keras as a str.
  const Handle type = text_type(H5T_VARIABLE);
  const Handle object = owned(H5Oopen(state_->file, path.c_str(), H5P_DEFAULT));
  const Handle attribute = owned(H5Acreate2(object, name.c_str(), type, space_of({}), H5P_DEFAULT, H5P_DEFAULT));
  const char* characters = text.c_str();
  checked(H5Awrite(attribute, type, static_cast<const void*>(&characters)));
}

std::string Hdf5Writer::finish() {
  checked(H5Fflush(state_->file, H5F_SCOPE_LOCAL));
  std::string image(static_cast<size_t>(checked(H5Fget_file_image(state_->file, nullptr, 0))), '\0');
  checked(H5Fget_file_image(state_->file, image.data(), image.size()));
  state_.reset();
  return image;
}

}  // namespace lamina::io
