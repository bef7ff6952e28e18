#include "datasets/folds.h"

#include <lamina/graph/error.h>

#include "datasets/row_order.h"

namespace lamina::detail {

SplitData split_at_fold(const Dataset& data, const Fold& fold) {
  const int64_t rows = data.rows();
  if (fold.count > rows) refuse_at({"--folds"}, "{} training rows cannot be dealt into {} folds.", rows, fold.count);
  const Ints places = shuffled_rows(rows, 0, 0);
  Ints train, validation;
  for (int64_t row = 0; row < rows; ++row) (places[row] % fold.count == fold.index ? validation : train).push_back(row);
  return {data.select(train), data.select(validation)};
}

}  // namespace lamina::detail
