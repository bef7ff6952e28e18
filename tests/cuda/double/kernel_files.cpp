// The kernels' files, where the compiler's warnings and the linter see them.

// clang-format off
#include "shim.h"
// clang-format on

#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/kernels/hash.h"
#include "backends/cuda/kernels/loop.h"
#include "backends/cuda/kernels/matmul.h"
#include "backends/cuda/kernels/picture.h"
#include "backends/cuda/kernels/recurrence.h"
#include "backends/cuda/kernels/reduce.h"
#include "backends/cuda/kernels/scatter.h"
#include "backends/cuda/kernels/softmax.h"
#include "backends/cuda/kernels/sort.h"
#include "backends/cuda/kernels/window.h"
