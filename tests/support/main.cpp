#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdlib>

int main(int argc, char** argv) {
  // The programs that tests start inherit it.
  setenv("LAMINA_VERIFY_GRAPHS", "1", 1);
  return Catch::Session().run(argc, argv);
}
