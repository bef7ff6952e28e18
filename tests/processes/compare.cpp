#include "compare.h"

#include <lamina/graph/internal/distributed.h>

#include <algorithm>

namespace lamina::test {
namespace {

Tensors with_logs(const Result& result) {
  Tensors all = result.values;
  for (const Logs& logs : result.history) {
    for (const auto& entry : logs) all.push_back(tensor(entry.second));
  }
  return all;
}

}  // namespace

bool agree(const Tensors& values) {
  std::string own;
  for (const Tensor& value : values) {
    for (const double element : value.to_vector<double>())
      own.append(reinterpret_cast<const char*>(&element), sizeof element);
  }
  std::vector<std::string> all;
  detail::together([&] { all = detail::from_all_ranks(own); });
  return std::ranges::count(all, own) == process_count();
}

void check_like_one_process(const std::function<Result()>& train, const DataParallelOptions& options) {
  set_random_seed(3);
  const Tensors alone = with_logs(train());
  set_random_seed(3);
  const DataParallel parallel(options);
  const Tensors shared = with_logs(train());
  CHECK(mismatch(shared, alone, 1e-4) == "");
  CHECK(agree(shared));
}

}  // namespace lamina::test
