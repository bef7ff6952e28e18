#include "backends/cuda/settings.h"

#include <lamina/graph/error.h>

#include <cstdlib>
#include <map>
#include <sstream>

namespace lamina::cuda {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> list_in(const char* name, char separator) {
  std::vector<std::string> items;
  std::istringstream text(variable(name));
  for (std::string item; std::getline(text, item, separator);) {
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

std::string cache_folder() {
  if (const char* given = std::getenv("LAMINA_CUDA_CACHE")) return given;
  if (const std::string base = variable("XDG_CACHE_HOME"); !base.empty()) return base + "/lamina/kernels";
  return variable("HOME").empty() ? "" : variable("HOME") + "/.cache/lamina/kernels";
}

Settings read_settings() {
  Settings read{.library_folders = list_in("LAMINA_CUDA_PATH", ':'), .cache_folder = cache_folder()};
  const std::string tf32 = variable("LAMINA_TF32");
  require(tf32.empty() || tf32 == "0" || tf32 == "1", "LAMINA_TF32 must be 0 or 1, got '{}'.", tf32);
  read.tf32 = tf32 != "0";
  const std::map<std::string, bool*> parts = {{"capture", &read.capture}, {"cublaslt", &read.cublaslt},
                                              {"cudnn", &read.cudnn},     {"fusion", &read.fusion},
                                              {"nccl", &read.nccl},       {"overlap", &read.overlap}};
  for (const std::string& name : list_in("LAMINA_CUDA_OFF", ',')) {
    require(parts.contains(name), "LAMINA_CUDA_OFF takes capture, cublaslt, cudnn, fusion, nccl and overlap, got '{}'.",
            name);
    *parts.at(name) = false;
  }
  return read;
}

}  // namespace

Settings& settings() {
  static Settings current = read_settings();
  return current;
}

}  // namespace lamina::cuda
