#include <iostream>

#include "../support/catch.h"

TEST_CASE("the tests of the CUDA backend are skipped in this build", "[cuda]") {
  std::cout << "Skipped: the [cuda] tests need the headers of CUDA 13 and cuDNN 9, on x86-64.\n";
}
