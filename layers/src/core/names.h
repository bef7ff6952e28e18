#pragma once

#include <map>
#include <set>
#include <string>

namespace lamina::detail {

/// Hands out "dense", "dense_1", … as Keras does, and skips names that are taken.
class NameCounter {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }
  std::string next(const std::string& prefix);

 private:
  std::map<std::string, size_t> counts_;
  std::set<std::string> taken_;
};

/// `name`, checked; or a new name from the class, if it is empty.
std::string layer_name(const std::string& name, std::string_view class_name);

}  // namespace lamina::detail
