#pragma once

#include "core/model/text_form.h"

namespace lamina::detail {

/// Refuses a prompt that is not UTF-8, or that leaves no room for a token within `length`.
std::vector<int32_t> checked_prompt_ids(const TextForm& form, std::string_view prompt, int64_t length);

}  // namespace lamina::detail
