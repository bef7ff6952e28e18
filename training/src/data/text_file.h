#pragma once

// One long text as a source. Its items are its lines, and its examples one text that joins some of them.

#include "data/samples.h"

namespace lamina::detail {

std::unique_ptr<Samples> open_text_file(const std::string& path, Encoding encoding);

/// Like `split_rows`, for such samples. Validation is one stretch of the text, without what training has too.
std::vector<Part> split_text_file(const Samples& samples, const Fingerprints& fingerprints, const SplitRule& rule,
                                  std::vector<std::string>& notes);

}  // namespace lamina::detail
