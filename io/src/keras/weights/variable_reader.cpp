#include "keras/weights/variable_reader.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>

namespace lamina::io {
namespace {

/// A smaller file costs less memory than the program itself, and so need not stay open.
constexpr uint64_t least_deferred_file_bytes = 4 << 20;

Tensor from_stored_bytes(const std::string& bytes, const Spec& spec) {
  require(bytes.size() == spec.bytes(), "it is marked as {}, but its values have another width.", spec.dtype);
  Tensor values = detail::allocate_tensor(spec);
  bytes.copy(detail::elements_of<char>(values), bytes.size());
  return values;
}

}  // namespace

size_t DeferredArrays::add_file(const ByteRange& bytes) {
  ByteRange& file = files_.emplace_back(bytes);
  if (!file.first_checksum) file.first_checksum = checksum_of(file, file.size);
  return files_.size() - 1;
}

Tensor DeferredArrays::add(size_t file, const std::string& dataset, const Spec& spec) {
  Tensor zeros = detail::placeholder(spec);
  arrays_[zeros.identity()] = {zeros, file, dataset};
  return zeros;
}

Tensors DeferredArrays::read(Tensors values) const {
  for (size_t number = 0; number < files_.size(); ++number) {
    const ByteRange& bytes = files_[number];
    bool is_same = false;
    try {
      is_same = checksum_of(bytes, bytes.size) == bytes.first_checksum;
    } catch (const InputError&) {
      // The file has become shorter.
    }
    require(is_same,
            "the file has been overwritten since the model was loaded, and with it the optimizer's state. Load it "
            "again, or compile the model to start a new optimizer.");
    const VariableReader file(bytes);
    for (Tensor& value : values) {
      const auto found = arrays_.find(value.identity());
      if (found != arrays_.end() && found->second.file == number) value = file.read_variable(found->second.dataset);
    }
  }
  return values;
}

VariableReader::VariableReader(const ByteRange& bytes, DeferredArrays* deferred)
    : Hdf5Reader(bytes), bytes_(bytes), deferred_(bytes.size >= least_deferred_file_bytes ? deferred : nullptr) {}

/// HDF5 has no such type, so Keras stores opaque bytes and names the type beside them.
bool VariableReader::is_bfloat16(const std::string& dataset) const {
  return kind_of(dataset) == Kind::dataset && text_attribute(dataset, "dtype") == "bfloat16";
}

DType VariableReader::float_type(const std::string& dataset) const {
  const bool is_double = !is_bfloat16(dataset) && element_type(dataset) == element_type_of(DType::float64);
  return is_double ? DType::float64 : DType::float32;
}

Tensor VariableReader::read_variable(const std::string& dataset) const {
  return in_dataset(dataset, [&] {
    if (is_bfloat16(dataset)) return from_stored_bytes(read_bytes(dataset), {shape_of(dataset), DType::bfloat16});
    if (element_type(dataset) == ElementType{ElementType::Kind::integer, 1})
      return from_stored_bytes(read_bytes(dataset), {shape_of(dataset), DType::int8});
    const bool is_double = element_type(dataset) == element_type_of(DType::float64);
    return read_array(dataset, is_double ? std::optional(DType::float64) : std::nullopt);
  });
}

Tensor VariableReader::read_training_state(const std::string& dataset) const {
  if (deferred_ == nullptr) return read_variable(dataset);
  const Spec spec = in_dataset(dataset, [&] { return Spec{shape_of(dataset), float_type(dataset)}; });
  if (spec.bytes() < detail::least_placeholder_bytes) return read_variable(dataset);
  if (!number_) number_ = deferred_->add_file(bytes_);
  return deferred_->add(*number_, dataset, spec);
}

}  // namespace lamina::io
