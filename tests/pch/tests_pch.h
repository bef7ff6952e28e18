// Precompiled for the C++ tests. It has none of lamina's headers, so that a change to one rebuilds only what uses it.

#include <algorithm>
#include <any>
#include <atomic>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <span>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "../support/catch.h"
