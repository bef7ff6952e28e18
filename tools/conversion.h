#pragma once

#include <lamina/training/convert.h>

namespace lamina::program {

/// What `lamina convert --quantize` prints.
std::string conversion_report(const Conversion& done, const std::string& file);

}  // namespace lamina::program
