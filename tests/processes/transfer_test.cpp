#include "distributed/transfer.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/processes.h>

#include <array>
#include <cmath>

#include "compiler/accelerator.h"
#include "distributed/host_sums.h"
#include "distributed/shared_transfer.h"
#include "support/catch.h"

namespace lamina::test {
namespace {

using detail::Transfer;

/// Rank r gives (r + 1) * (i + round) at place i, so three ranks sum to 6 * (i + round).
template <class Value>
void start(Transfer& transfer, int64_t count, int round) {
  auto* const values = reinterpret_cast<Value*>(transfer.outbox());
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<Value>((process_rank() + 1) * (i + round));
  transfer.start();
}

template <class Value>
bool finishes_rightly(Transfer& transfer, DType dtype, int64_t count, int round) {
  std::vector<Value> sums(count), expected(count);
  for (int64_t i = 0; i < count; ++i) expected[i] = static_cast<Value>(6 * (i + round));
  const int64_t head = count / 5;
  const std::array<void*, 2> outputs = {sums.data(), sums.data() + head};
  transfer.finish_into(outputs.data(), {{{{head}, dtype}, {{count - head}, dtype}}, nullptr, {false, false}},
                       detail::BackendMemory(nullptr));
  return sums == expected;
}

template <class Value>
void check_sums(DType dtype) {
  // The longest is summed in slices, which do not divide it.
  for (const int64_t count : {1, 2500, 100'003}) {
    const Spec array = {{count}, dtype};
    std::unique_ptr<Transfer> one = detail::make_transfer(array, nullptr), two = detail::make_transfer(array, nullptr);
    for (int round = 0; round < 6; ++round) {
      // A rank whose rows change has a new trace, and so new transfers, while the others keep theirs.
      if (round == process_rank() + 1) one = detail::make_transfer(array, nullptr);
      start<Value>(*one, count, round);
      start<Value>(*two, count, round + 7);
      CHECK(finishes_rightly<Value>(*one, dtype, count, round));
      CHECK(finishes_rightly<Value>(*two, dtype, count, round + 7));
    }
  }
}

TEST_CASE("ranks on one machine sum through shared memory, in every type and length", "[processes]") {
  detail::together([] {
    CHECK(detail::can_share_memory());
    check_sums<float>(DType::float32);
    check_sums<double>(DType::float64);
    check_sums<int32_t>(DType::int32);
    check_sums<int64_t>(DType::int64);
  });
}

TEST_CASE("two ranks that weight their own terms again get the same bits as each other", "[processes]") {
  constexpr int64_t count = 70'001;
  const std::array shares = {3.0F / 7, 4.0F / 7};
  std::array<std::vector<float>, 2> terms, outboxes;
  for (int rank = 0; rank < 2; ++rank) {
    for (int64_t i = 0; i < count; ++i) terms[rank].push_back(std::sin(static_cast<float>(i * (rank + 2))));
    // A bucket's arrays begin anywhere.
    outboxes[rank].resize(count + 1);
    detail::publish_weighted(&outboxes[rank][1], terms[rank].data(), count, shares[rank]);
  }
  std::vector<float> expected;
  for (int64_t i = 0; i < count; ++i) {
    const volatile float one = terms[0][i] * shares[0], other = terms[1][i] * shares[1];
    expected.push_back(one + other);
  }
  for (int rank = 0; rank < 2; ++rank) {
    detail::add_weighted(terms[rank].data(), terms[rank].data(), shares[rank], &outboxes[1 - rank][1], count);
    CHECK((terms[rank] == expected));
  }
}

TEST_CASE("a rank without rows gives zeros, whatever its stand-in has made", "[processes]") {
  const std::vector<float> terms(70'001, NAN);
  std::vector<float> outbox(terms.size(), 1);
  detail::publish_weighted(outbox.data(), terms.data(), std::ssize(terms), 0);
  CHECK((outbox == std::vector<float>(terms.size(), 0)));
}

TEST_CASE("a sum that a rank's failure has cut short spoils no later one", "[processes]") {
  constexpr int64_t count = 100'003;
  detail::together([] {});
  const std::unique_ptr<Transfer> transfer = detail::make_transfer({{count}, DType::float32}, nullptr);
  const auto sum = [&](int round) {
    start<float>(*transfer, count, round);
    return finishes_rightly<float>(*transfer, DType::float32, count, round);
  };
  for (int failing = 0; failing < 3; ++failing) {
    CHECK_THROWS_AS(detail::together([&] {
                      require(process_rank() != failing, "row 7 is wrong.");
                      sum(1);
                    }),
                    InputError);
    detail::together([&] { CHECK(sum(2)); });
  }
}

}  // namespace
}  // namespace lamina::test
