#include <lamina/layers/data_format.h>

namespace lamina {

DataFormat DataFormat::from_config(const Config& config) {
  DataFormat format;
  if (config.is_null()) return format;
  const std::string& name = config.as_text();
  format.channels_first_ = name == "channels_first";
  if (!format.channels_first_ && name != "channels_last")
    refuse("there is no data format '{}'.{}", name, suggest(name, {"channels_first", "channels_last"}));
  return format;
}

}  // namespace lamina
