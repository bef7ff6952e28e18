#pragma once

#include <lamina/training/generator.h>

namespace lamina::program {

/// `lamina generate`: prints the continuation as it comes. The prompt `-` is standard input.
void generate(const std::string& model, const std::string& prompt, GenerateOptions options);

}  // namespace lamina::program
