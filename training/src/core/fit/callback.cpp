// The base class of callbacks, and what they are shown.

#include <lamina/training/callbacks.h>

#include <algorithm>
#include <filesystem>

namespace lamina {

std::string Callback::in_folder(const std::string& path) const { return std::filesystem::path(folder_) / path; }

double Logs::operator[](const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [known, value] : *this) {
    if (known == name) return value;
    names.push_back(known);
  }
  refuse("the logs have no '{}'. There are: {}.", name, names);
}

void Progress::set_log(const std::string& name, double value) {
  Logs all = logs();
  const auto found = std::ranges::find(all, name, &Logs::value_type::first);
  (found != all.end() ? *found : all.emplace_back(name, 0)).second = value;
  logs = [all] { return all; };
}

}  // namespace lamina
