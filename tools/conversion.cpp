#include "conversion.h"

#include <fmt/format.h>

namespace lamina::program {
namespace {

std::string size_in_words(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e6 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{:.1f} MB", size / 1e6);
}

}  // namespace

std::string conversion_report(const Conversion& done, const std::string& file) {
  std::string text = fmt::format("Quantized {} layer{}. The weights take {} in place of {} ({:.1f}%), and {} has {}.\n",
                                 done.quantized_layers, done.quantized_layers == 1 ? "" : "s",
                                 size_in_words(done.bytes_after), size_in_words(done.bytes_before),
                                 100 * static_cast<double>(done.bytes_after) / static_cast<double>(done.bytes_before),
                                 file, size_in_words(done.file_bytes));
  if (!done.float_layers.empty()) text += fmt::format("Kept in floats: {}.\n", fmt::join(done.float_layers, ", "));
  for (const OutputChange& output : done.outputs) {
    text += fmt::format("Output '{}' on {} row{}: largest difference {:.3g}, mean difference {:.3g}", output.name,
                        output.rows, output.rows == 1 ? "" : "s", output.largest_difference, output.mean_difference);
    if (output.least_cosine) text += fmt::format(", least cosine {:.6f}", *output.least_cosine);
    if (output.changed_labels) text += fmt::format(", changed labels {:.2f}%", 100 * *output.changed_labels);
    text += "\n";
  }
  return text;
}

}  // namespace lamina::program
