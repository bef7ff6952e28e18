#include "controls.h"

#include <cstdlib>
#include <map>

#include "machine.h"

namespace lamina::gpu_double {
namespace {

std::string variable(const std::string& name, const char* fallback) {
  const char* value = std::getenv(("LAMINA_DOUBLE_" + name).c_str());
  return value != nullptr ? value : fallback;
}

Options read_options() {
  const std::map<std::string, bool> orders = {{"forward", false}, {"backward", true}};
  const std::map<std::string, Fault> faults = {{"none", Fault::none},
                                               {"swapped_pads", Fault::swapped_pads},
                                               {"filter_layout", Fault::filter_layout},
                                               {"missing_barrier", Fault::missing_barrier},
                                               {"no_connection", Fault::no_connection},
                                               {"no_plan", Fault::no_plan}};
  return {.driver_version = std::stoi(variable("DRIVER", "13000")),
          .cudnn_version = std::stoul(variable("CUDNN", "91900")),
          .has_device = variable("NO_DEVICE", "0") != "1",
          .device_count = std::stoi(variable("DEVICES", "1")),
          .memory_bytes = std::stoul(variable("MEMORY_MIB", "4096")) << 20,
          .runs_backward = orders.at(variable("ORDER", "forward")),
          .checks_with_nvrtc = variable("NVRTC", "0") == "1",
          .logs = variable("LOG", "0") == "1",
          .fault = faults.at(variable("FAULT", "none"))};
}

}  // namespace

Options& options() { return lamina_double_controls()->options; }
Counts& counts() { return lamina_double_controls()->counts; }

}  // namespace lamina::gpu_double

lamina::gpu_double::Controls* lamina_double_controls() {
  static lamina::gpu_double::Controls controls{lamina::gpu_double::read_options(), {}};
  return &controls;
}
