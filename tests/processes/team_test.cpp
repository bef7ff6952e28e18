#include <dlfcn.h>
#include <lamina/graph/error.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/processes.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/launch.h"
#include "distributed/heartbeats.h"
#include "support/catch.h"
#include "support/scratch.h"

using namespace lamina;
using detail::together;

TEST_CASE("ranks share bytes and bits", "[processes]") {
  REQUIRE(process_count() == 3);
  together([] {
    const std::string own(size_t{70000} * process_rank(), static_cast<char>('a' + process_rank()));
    CHECK(detail::from_all_ranks(own) == std::vector{std::string(), std::string(70000, 'b'), std::string(140000, 'c')});
    CHECK(detail::from_first_rank(format_text("of rank {}", process_rank())) == "of rank 0");
    CHECK(detail::on_any_rank(1U << (2 * process_rank())) == 0b10101);
  });
}

TEST_CASE("an error on one rank is thrown on all, and they can go on", "[processes]") {
  for (const int failing : {0, 2}) {
    for (const bool others_wait : {false, true}) {
      const std::string message = test::refusal([&] {
        together([&] {
          together([&] { require(process_rank() != failing, "row 7 is wrong."); });
          if (others_wait) detail::from_all_ranks("never");
        });
      });
      CHECK(message == (process_rank() == failing ? "" : format_text("rank {}: ", failing)) + "row 7 is wrong.");
      together([] { CHECK(detail::on_any_rank(1U << process_rank()) == 7); });
    }
  }
}

TEST_CASE("a call that the failing rank has completed still completes on the others", "[processes]") {
  for (int round = 0; round < 20; ++round) {
    bool has_completed = false;
    CHECK_THROWS_AS(together([&] {
                      has_completed = detail::from_first_rank(std::string(1 << 20, 'x')).size() == 1 << 20;
                      if (process_rank() == round % 3) throw std::runtime_error("broken");
                    }),
                    std::exception);
    CHECK(has_completed);
  }
}

// It has a run of its own, since no test can follow it.
TEST_CASE("a rank that exits ends the wait of the others", "[.exit]") {
  together([] { CHECK(detail::on_any_rank(1) == 1); });
  if (process_rank() == 2) return;
  for (int attempt = 0; attempt < 2; ++attempt)
    CHECK_THROWS_WITH(together([] {}), "rank 2 has ended, while the others need it.");
}

// The script `endings` runs each of these by itself, on two ranks with a time-out of 2 s.

TEST_CASE("a rank is slow", "[.]") {
  together([] {
    if (process_rank() == 1) std::this_thread::sleep_for(std::chrono::seconds(4));
    CHECK(detail::on_any_rank(1U << process_rank()) == 3);
  });
}

TEST_CASE("the first rank freezes while the other waits", "[.]") {
  CHECK_THROWS_AS(together([] {
                    if (process_rank() == 0) std::raise(SIGSTOP);
                  }),
                  DeadlineExceededError);
  CHECK_THROWS_AS(together([] {}), DeadlineExceededError);
}

TEST_CASE("a rank freezes while the other waits outside MPI as for NCCL", "[.]") {
  together([] {
    detail::on_any_rank(0);
    if (process_rank() == 1) std::raise(SIGSTOP);
    for (;;) pause();
  });
}

TEST_CASE("a link beside MPI fails while all ranks wait for it", "[.]") {
  together([] {
    if (process_rank() == 1) detail::watch_link([] { return std::string("the link is down."); });
    for (;;) pause();
  });
}

TEST_CASE("a host program starts and ends MPI itself", "[.]") {
  void* const library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
  REQUIRE(library != nullptr);
  constexpr int thread_multiple = 3;
  int level = 0;
  reinterpret_cast<int (*)(int*, char***, int, int*)>(dlsym(library, "MPI_Init_thread"))(nullptr, nullptr,
                                                                                         thread_multiple, &level);
  together([] { CHECK(detail::on_any_rank(1U << process_rank()) == 3); });
  reinterpret_cast<int (*)()>(dlsym(library, "MPI_Finalize"))();
  // A heartbeat after MPI's end would abort the process.
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
}

TEST_CASE("a rank is bound to a core", "[.]") { CHECK(detail::launch().is_bound); }
TEST_CASE("a rank is not bound", "[.]") { CHECK_FALSE(detail::launch().is_bound); }
