#include "backends/cpu/runtime/threads.h"

#include <lamina/graph/device.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <thread>

#include "../support/catch.h"
#include "base/quotas.h"
#include "oracle.h"

namespace lamina::cpu_test {
namespace {

using cpu::Schedule;
constexpr int64_t much_work = 1'000'000'000;

/// A folder that stands for the file system's root.
class FakeRoot {
 public:
  FakeRoot() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~FakeRoot() { std::filesystem::remove_all(path); }
  FakeRoot(const FakeRoot&) = delete;
  FakeRoot& operator=(const FakeRoot&) = delete;

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(path + file).parent_path());
    std::ofstream(path + file) << text << '\n';
  }

  std::string path = std::filesystem::temp_directory_path() / "lamina-cgroup-XXXXXX";
};

TEST_CASE("a cgroup v2 quota is the tightest one on the way to the root, rounded up", "[cpu]") {
  const FakeRoot root;
  CHECK(detail::cpu_quota(root.path) == std::nullopt);
  root.write("/proc/self/cgroup", "0::/jobs/one");
  root.write("/sys/fs/cgroup/jobs/one/cpu.max", "max 100000");
  CHECK(detail::cpu_quota(root.path) == std::nullopt);
  root.write("/sys/fs/cgroup/jobs/cpu.max", "250000 100000");
  CHECK(detail::cpu_quota(root.path) == 3);
  root.write("/sys/fs/cgroup/cpu.max", "200000 100000");
  CHECK(detail::cpu_quota(root.path) == 2);
  root.write("/sys/fs/cgroup/jobs/one/cpu.max", "nonsense");
  CHECK(detail::cpu_quota(root.path) == 2);
}

TEST_CASE("a cgroup v1 quota is that of the cpu controller", "[cpu]") {
  const FakeRoot root;
  root.write("/proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n0::/");
  root.write("/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000");
  root.write("/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000");
  root.write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  root.write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000");
  CHECK(detail::cpu_quota(root.path) == std::nullopt);
  root.write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000");
  CHECK(detail::cpu_quota(root.path) == 4);
}

TEST_CASE("the memory that can be used is the least of the machine's and of all groups'", "[cpu]") {
  const FakeRoot root;
  root.write("/proc/self/cgroup", "4:memory:/old\n0::/jobs/one");
  root.write("/sys/fs/cgroup/jobs/one/memory.max", "max");
  root.write("/sys/fs/cgroup/memory/old/memory.limit_in_bytes", "9223372036854771712");
  CHECK(detail::usable_memory(root.path) == detail::usable_memory(root.path + "/nowhere"));
  root.write("/sys/fs/cgroup/jobs/memory.max", "3000");
  CHECK(detail::usable_memory(root.path) == 3000);
  root.write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "2000");
  CHECK(detail::usable_memory(root.path) == 2000);
}

TEST_CASE("swap counts only as far as the groups allow", "[cpu]") {
  const FakeRoot root;
  root.write("/proc/self/cgroup", "4:memory:/old\n0::/jobs/one");
  root.write("/sys/fs/cgroup/jobs/one/memory.max", "3000");
  root.write("/sys/fs/cgroup/jobs/one/memory.swap.max", "max");
  CHECK(detail::usable_memory_and_swap(500, root.path) == 3500);
  root.write("/sys/fs/cgroup/jobs/memory.swap.max", "200");
  CHECK(detail::usable_memory_and_swap(500, root.path) == 3200);
  CHECK(detail::usable_memory_and_swap(100, root.path) == 3100);
  root.write("/sys/fs/cgroup/memory/old/memory.memsw.limit_in_bytes", "3050");
  CHECK(detail::usable_memory_and_swap(500, root.path) == 3050);
  root.write("/sys/fs/cgroup/jobs/memory.swap.max", "0");
  CHECK(detail::usable_memory_and_swap(500, root.path) == 3000);
}

TEST_CASE("the default thread count is the lesser of affinity and quota", "[cpu]") {
  const FakeRoot root;
  root.write("/proc/self/cgroup", "0::/");
  root.write("/sys/fs/cgroup/cpu.max", "50000 100000");
  CHECK(detail::usable_cores(root.path) == 1);
  root.write("/sys/fs/cgroup/cpu.max", "9000000000 100000");
  CHECK(detail::usable_cores(root.path) == tbb::info::default_concurrency());

  const ThreadCountScope scope(7);
  CHECK(thread_count() == 7);
  set_thread_count(0);
  CHECK(thread_count() == detail::usable_cores());
  CHECK_THROWS_AS(set_thread_count(-1), InputError);
}

TEST_CASE("five threads are five, however few the cores", "[cpu]") {
  const ThreadCountScope scope(5);
  std::atomic<int> arrived = 0;
  std::atomic<int> met_all = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  Schedule(5, much_work).run([&](int64_t, int) {
    ++arrived;
    while (arrived < 5 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    if (arrived == 5) ++met_all;
  });
  CHECK(met_all == 5);
}

TEST_CASE("a host program's oneTBB limit holds, whether it is set before a kernel or after", "[cpu]") {
  constexpr auto parallelism = tbb::global_control::max_allowed_parallelism;
  const int cores = tbb::info::default_concurrency();
  const ThreadCountScope scope(cores + 1);
  Schedule(8, much_work).run([](int64_t, int) {});
  const size_t own = 8 * static_cast<size_t>(cores);
  const tbb::global_control limit(parallelism, own);
  std::vector<size_t> seen(8);
  Schedule(8, much_work).run([&](int64_t task, int) { seen[task] = tbb::global_control::active_value(parallelism); });
  CHECK(seen == std::vector(8, own));
  CHECK(tbb::global_control::active_value(parallelism) == own);
}

TEST_CASE("tasks round to nearest, whatever the host program has set", "[cpu]") {
  const ThreadCountScope scope(GENERATE(1, 3));
  const volatile float tiny = 1e-10F;
  std::vector<float> sums(50);
  std::fesetround(FE_UPWARD);
  Schedule(50, much_work).run([&](int64_t task, int) { sums[task] = 1 + tiny; });
  const volatile float afterwards = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  CHECK(sums == std::vector<float>(50, 1));
  CHECK(afterwards > 1);
}

TEST_CASE("small work stays on the calling thread", "[cpu]") {
  const ThreadCountScope scope(5);
  std::vector<std::thread::id> threads(100);
  Schedule(100, 1000).run([&](int64_t task, int) { threads[task] = std::this_thread::get_id(); });
  CHECK(threads == std::vector(100, std::this_thread::get_id()));
}

TEST_CASE("tasks flush denormals, and the caller's mode comes back even after an error", "[cpu]") {
  const ThreadCountScope scope(GENERATE(1, 3));
  const volatile float smallest = std::numeric_limits<float>::min();
  std::vector<float> halves(50, 1);
  const auto halve = [&](int64_t task, int) {
    halves[task] = smallest / 2;
    require(task != 49, "task {} failed", task);
  };
  CHECK_THROWS_WITH(Schedule(50, much_work).run(halve), Says("task 49 failed"));
  CHECK(halves == std::vector<float>(50, 0));
  CHECK(smallest / 2 > 0);
}

TEST_CASE("short kernels run each task once, in quick succession, after pauses and from several threads", "[cpu]") {
  const ThreadCountScope scope(tbb::info::default_concurrency());
  std::atomic<int> faults = 0;
  const auto run_kernels = [&] {
    for (int round = 0; round < 3000; ++round) {
      std::array<int, 6> runs = {};
      std::array<std::atomic<int>, 6> inside = {};
      Schedule(std::ssize(runs), much_work).run([&](int64_t task, int worker) {
        faults += inside[worker]++;
        std::this_thread::yield();
        ++runs[task];
        --inside[worker];
      });
      if (std::ranges::count(runs, 1) != std::ssize(runs)) ++faults;
      if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round / 20));
    }
  };
  run_kernels();
  std::thread other(run_kernels);
  run_kernels();
  other.join();
  CHECK(faults == 0);
}

TEST_CASE("a thread that waits for a kernel starts no other task of its caller", "[cpu]") {
  const ThreadCountScope scope(4);
  static thread_local bool inside = false;
  std::atomic<int> reentries = 0;
  std::atomic<int> tasks = 0;
  tbb::parallel_for(0, 40, [&](int) {
    if (std::exchange(inside, true)) ++reentries;
    Schedule(8, much_work).run([&](int64_t, int) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      ++tasks;
    });
    inside = false;
  });
  CHECK(reentries == 0);
  CHECK(tasks == 40 * 8);
}

}  // namespace
}  // namespace lamina::cpu_test
