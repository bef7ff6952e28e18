#pragma once

#include "tables/header.h"
#include "tables/records.h"

namespace lamina::io {

/// How to take a quote that its line leaves open. Many programs write tab-separated files without quoting, so there it
/// is a letter if each line is a row. With other separators, refuses a quote that would swallow a row.
Quotes quotes_in(std::string_view text, const Header& header);

}  // namespace lamina::io
