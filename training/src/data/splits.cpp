// Which items of a source train, and which validate.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/samples.h"
#include "datasets/row_order.h"
#include "fit/fit_data.h"

namespace lamina::detail {
namespace {

/// Shuffles each class. `validates` gets an item's place in it, its size, and that of the classes before it.
template <class Rule>
ItemSplit dealt(const std::vector<Ints>& classes, int64_t seed, Rule validates) {
  ItemSplit parts;
  int64_t before = 0;
  for (size_t i = 0; i < classes.size(); ++i) {
    const int64_t count = std::ssize(classes[i]);
    const Ints places = shuffled_rows(count, seed, static_cast<int>(i));
    for (int64_t j = 0; j < count; ++j)
      (validates(places[j], count, before) ? parts.validation : parts.train).push_back(classes[i][j]);
    before += count;
  }
  std::sort(parts.train.begin(), parts.train.end());
  std::sort(parts.validation.begin(), parts.validation.end());
  return parts;
}

}  // namespace

Ints numbers_below(int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

ItemSplit split_last(const Ints& items, double fraction) {
  const int64_t kept = rows_before_split(std::ssize(items), fraction);
  return {{items.begin(), items.begin() + kept}, {items.begin() + kept, items.end()}};
}

ItemSplit split_each_class(const std::vector<Ints>& classes, double fraction, int64_t seed, const char* items_name) {
  ItemSplit parts = dealt(classes, seed, [fraction](int64_t place, int64_t count, int64_t /*before*/) {
    return place < std::min<int64_t>(std::llround(static_cast<double>(count) * fraction), count - 1);
  });
  require(!parts.validation.empty(), "a 'validation_split' of {} leaves none of the {} {} for validation.", fraction,
          parts.train.size(), items_name);
  return parts;
}

ItemSplit fold_each_class(const std::vector<Ints>& classes, const Fold& fold) {
  return dealt(classes, 0, [fold](int64_t place, int64_t /*count*/, int64_t before) {
    return (before + place) % fold.count == fold.index;
  });
}

}  // namespace lamina::detail
