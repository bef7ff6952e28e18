#pragma once

#include <lamina/graph/config.h>

namespace lamina {

/// The place of the channels: "channels_last", as in (batch, height, width, channels), or "channels_first", as in
/// (batch, channels, height, width).
class DataFormat {
 public:
  DataFormat() = default;
  DataFormat(const char* name) : DataFormat(from_config(name)) {}
  static DataFormat from_config(const Config& config);
  Config config() const { return channels_first_ ? "channels_first" : "channels_last"; }

  bool channels_first() const { return channels_first_; }

 private:
  bool channels_first_ = false;
};

}  // namespace lamina
