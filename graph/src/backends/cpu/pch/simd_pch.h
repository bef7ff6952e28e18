// Precompiled for the sources with vector code, which cannot be joined into a batch. highway.h itself must stay out,
// since each source includes it once for each instruction set.

#include <hwy/base.h>
#include <hwy/targets.h>
#include <lamina/graph/kernel.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#ifdef __x86_64__
#include <immintrin.h>
#endif
