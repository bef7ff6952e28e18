// Where a dataset's rows come from.

#include <fmt/format.h>
#include <lamina/graph/internal/cpu.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/processes.h>
#include <lamina/io/arrays.h>
#include <lamina/io/internal/containers.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/datasets/dataset_state.h"
#include "core/datasets/splits.h"

namespace lamina {
namespace detail {
namespace {

void check_rows_of(const NamedArray& array, const NamedArray& first) {
  if (array.stream == nullptr) {
    require(array.values.defined(), "{} is a Tensor without a value.", array.name);
    require(array.values.concrete(), "{} is symbolic; it must have values.", array.name);
  }
  const Shape& shape = array.shape();
  require(shape.rank() > 0 && shape[0] != 0, "{} has no rows: its shape is {}.", array.name, shape);
  require(shape[0] == first.shape()[0], "{} has {} rows, but {} has {}.", array.name, shape[0], first.name,
          first.shape()[0]);
}

void gather(const Tensor& array, std::span<const int64_t> rows, Tensor& batch) {
  if (!batch.defined() || batch.shape()[0] != std::ssize(rows)) {
    Spec spec = array.spec();
    spec.shape[0] = std::ssize(rows);
    batch = allocate_tensor(std::move(spec));
  }
  const size_t row_bytes = array.spec().bytes() / array.shape()[0];
  const std::byte* from = bytes_of(array);
  std::byte* to = bytes_of(batch);
  // One core copies about 2 bytes a cycle out of memory.
  share_out(std::ssize(rows), static_cast<int64_t>(row_bytes / 2), [&](int64_t first, int64_t count) {
    for (int64_t begin = first, end = first + 1; begin < first + count; begin = end++) {
      while (end < first + count && rows[end] == rows[end - 1] + 1) ++end;
      std::memcpy(to + begin * row_bytes, from + rows[begin] * row_bytes, (end - begin) * row_bytes);
    }
  });
}

void gather(const NamedArray& array, std::span<const int64_t> rows, Tensor& batch) {
  if (array.stream == nullptr) return gather(array.values, rows, batch);
  batch = array.stream->read(rows);
}

template <class Array>
void gather(const std::vector<Array>& arrays, std::span<const int64_t> rows, Tensors& batch) {
  batch.resize(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) gather(arrays[i], rows, batch[i]);
}

/// `arrays` is Data or NamedData.
template <class Arrays>
auto reader_of(Arrays arrays) {
  return [arrays = std::move(arrays)](const RowRequest& request, Data& batch) {
    if (request.needs_inputs) gather(arrays.x, request.rows, batch.x);
    gather(arrays.y, request.rows, batch.y);
    gather(arrays.sample_weight, request.rows, batch.sample_weight);
  };
}

/// Arrays that are no rows are refused later, by whoever knows what to call them.
int64_t rows_of(const Data& arrays) {
  return !arrays.x.empty() && arrays.x[0].concrete() && arrays.x[0].rank() > 0 ? int64_t{arrays.x[0].shape()[0]} : 0;
}

std::function<Config()> identity_by_values(DatasetState source) {
  return [source = std::move(source)] {
    DataDigest digest;
    for_each_piece(Dataset(source), [&](const Data& piece) { digest.add(piece); });
    return digest.config();
  };
}

DatasetState state_of_arrays(Data arrays) {
  DatasetState state = {.read = reader_of(arrays), .source_rows = rows_of(arrays)};
  state.arrays = std::move(arrays);
  state.identity = identity_by_values(state);
  return state;
}

/// Ranks stream even small arrays. Those stay in the system's cache, and a thread that reads ahead costs more than it
/// saves.
bool pays_to_read_ahead(const NamedData& arrays) {
  constexpr int64_t most_cached_values = int64_t{64} << 20;
  const auto is_large = [](const NamedArray& array) { return array.shape().elements() > most_cached_values; };
  return process_count() == 1 || std::ranges::any_of(arrays.x, is_large) || std::ranges::any_of(arrays.y, is_large);
}

size_t bytes_in(const Data& data) {
  size_t bytes = 0;
  for (const TensorList* arrays : {&data.x, &data.y, &data.sample_weight}) {
    for (const Tensor& array : *arrays) bytes += array.spec().bytes();
  }
  return bytes;
}

}  // namespace

int64_t NamedArray::row_of(int64_t element) const {
  const int64_t row = element / (values.shape().elements() / values.shape()[0]);
  return rows.empty() ? row : rows[row];
}

NamedArrays named(const Tensors& arrays, const std::string& name) {
  NamedArrays result;
  for (const Tensor& array : arrays)
    result.push_back({array, arrays.size() == 1 ? name : format_text("{}[{}]", name, result.size())});
  return result;
}

NamedArray open_array(const std::string& source, std::optional<DType> dtype) {
  NamedArray array = {.values = {}, .name = source, .stream = io::stream_if_large(source, dtype)};
  if (array.stream == nullptr) array.values = load_array(source, dtype);
  return array;
}

void check_rows(const NamedArrays& x, const NamedArrays& y, const NamedArrays& sample_weight) {
  require(!x.empty(), "there is no input data.");
  for (const NamedArrays* arrays : {&x, &y, &sample_weight}) {
    for (const NamedArray& array : *arrays) located(array.where, [&] { check_rows_of(array, x[0]); });
  }
}

Dataset dataset_of(const NamedData& arrays) {
  check_rows(arrays.x, arrays.y, arrays.sample_weight);
  NamedData names = arrays;
  bool streams = false;
  const auto take_values = [&](NamedArrays& list) {
    Tensors values;
    for (NamedArray& array : list) {
      streams |= std::exchange(array.stream, nullptr) != nullptr;
      values.push_back(std::exchange(array.values, {}));
    }
    return values;
  };
  const Data loaded = {take_values(names.x), take_values(names.y), take_values(names.sample_weight)};
  DatasetState state = streams ? DatasetState{reader_of(arrays), arrays.x[0].shape()[0]} : state_of_arrays(loaded);
  if (streams) {
    state.identity = identity_by_values(state);
    state.prefetch = pays_to_read_ahead(arrays) ? 1 : 0;
  }
  state.names = std::move(names);
  return Dataset(std::move(state));
}

Dataset with_arrays(const Dataset& dataset, Data arrays) {
  DatasetState state = dataset.state(), source = state_of_arrays(std::move(arrays));
  state.read = std::move(source.read);
  state.identity = std::move(source.identity);
  state.arrays = std::move(source.arrays);
  return Dataset(std::move(state));
}

void require_rows(const Dataset& dataset, const std::string& prefix) {
  if (const std::optional<Data>& arrays = dataset.state().arrays) {
    check_rows(named(arrays->x, prefix + "x"), named(arrays->y, prefix + "y"),
               named(arrays->sample_weight, prefix + "sample_weight"));
  }
}

Ints rows_by_length(const Dataset& dataset) {
  const DatasetState& state = dataset.state();
  if (state.row_lengths == nullptr) return {};
  Ints rows = numbers_below(state.rows);
  std::ranges::stable_sort(rows, {}, [&](int64_t row) { return (*state.row_lengths)[state.source_row(row)]; });
  return rows;
}

void for_each_piece(const Dataset& dataset, const std::function<void(const Data&)>& use, bool needs_inputs) {
  require_rows(dataset);
  const DatasetState& state = dataset.state();
  if (state.arrays && state.is_whole()) return use(*state.arrays);
  constexpr size_t piece_bytes = size_t{2} << 20, most_rows = size_t{1} << 16;
  Ints rows(1);
  for (int64_t done = 0; done < state.rows;) {
    rows.resize(std::min(std::ssize(rows), state.rows - done));
    for (int64_t& row : rows) row = state.source_row(done++);
    Data piece;
    state.read({.rows = rows, .needs_inputs = needs_inputs}, piece);
    use(piece);
    rows.resize(std::clamp<size_t>(piece_bytes * rows.size() / (bytes_in(piece) + 1), 1, most_rows));
  }
}

void DataDigest::add(const Data& piece) {
  size_t index = 0;
  for (const NamedArrays& list :
       {named(piece.x, "x"), named(piece.y, "y"), named(piece.sample_weight, "sample_weight")}) {
    for (const NamedArray& array : list) {
      if (index == arrays_.size()) arrays_.push_back({array.name, array.values.spec()});
      Array& own = arrays_[index++];
      own.spec.shape[0] = unknown;
      own.checksum = io::checksum(array.values, own.checksum);
    }
  }
}

Config DataDigest::config() const {
  Config all = Config::map();
  for (const Array& array : arrays_) {
    all.set(array.name, Config::map({{"shape", to_text(array.spec.shape)},
                                     {"dtype", to_text(array.spec.dtype)},
                                     {"checksum", fmt::format("{:08x}", array.checksum)}}));
  }
  return all;
}

}  // namespace detail

Dataset::Dataset(Data arrays) : Dataset(detail::state_of_arrays(std::move(arrays))) {}

Dataset Dataset::from_files(const DataFiles& files) {
  const auto opened = [](const std::vector<std::string>& sources) {
    detail::NamedArrays arrays;
    for (const std::string& source : sources) arrays.push_back(detail::open_array(source, {}));
    return arrays;
  };
  return detail::dataset_of({opened(files.x), opened(files.y), opened(files.sample_weight)});
}

}  // namespace lamina
