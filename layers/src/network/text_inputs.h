#pragma once

// An input that a text layer reads holds strings in configs and files, and token numbers in the model.

#include <lamina/layers/layer.h>

#include "network/network_body.h"

namespace lamina::detail {

/// A `model` section in which each Hashing that reads an input of strings has its `strings` set.
Config with_string_hashing(Config section);
/// An input of a `model` section as the model has it.
Config as_token_numbers(const Config& section, const std::string& name, Config input);
/// An input of the model as files have it.
Config as_strings(const NetworkBody& network, size_t position, Config input);

}  // namespace lamina::detail
