#include "folds.h"

#include "batches.h"

namespace lamina::detail {
namespace {

Data rows_of(const Data& data, const Ints& rows) {
  const Tensor indices = tensor(rows, {std::ssize(rows)});
  return map_arrays(data, [&](const Tensor& array) { return ops::gather(array, indices); });
}

}  // namespace

SplitData split_at_fold(const Data& data, const Fold& fold) {
  const int64_t rows = data.x.at(0).shape()[0];
  if (fold.count > rows) refuse_at({"--folds"}, "{} training rows cannot be dealt into {} folds.", rows, fold.count);
  const Ints places = shuffled_rows(rows, 0, 0);
  Ints train, validation;
  for (int64_t row = 0; row < rows; ++row) (places[row] % fold.count == fold.index ? validation : train).push_back(row);
  return {rows_of(data, train), rows_of(data, validation)};
}

}  // namespace lamina::detail
