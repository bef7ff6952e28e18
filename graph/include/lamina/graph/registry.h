#pragma once

#include <lamina/graph/config.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace lamina {

/// Makes objects of one family from `Name` or `{Name: {argument: value}}`. It is open to users' own classes, and safe
/// across threads.
template <class T>
class Registry {
 public:
  using Factory = std::function<T(const Config& arguments)>;

  /// `noun` names the family in errors: "layer".
  Registry(std::string noun, void (*add_built_ins)(Registry&)) : noun_(std::move(noun)) { add_built_ins(*this); }

  /// Replaces any class of the same name.
  void add(const std::string& name, Factory factory) {
    const std::lock_guard lock(mutex_);
    factories_[name] = std::move(factory);
  }
  /// Another name for a class that was added: Keras's "adam" for Adam.
  void add_alias(const std::string& alias, const std::string& name) { add(alias, factory({name})); }

  bool contains(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    return factories_.contains(name);
  }
  std::vector<std::string> names() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> all;
    all.reserve(factories_.size());
    for (const auto& entry : factories_) all.push_back(entry.first);
    return all;
  }

  T make(const Config& description) const {
    return located(description.where(), [&] { return factory(description)(description.arguments()); });
  }

 private:
  Factory factory(const Config& description) const {
    const std::string& name = description.class_name();
    if (!contains(name)) refuse("there is no {} '{}'.{}", noun_, name, suggest(name, names()));
    const std::lock_guard lock(mutex_);
    return factories_.at(name);
  }

  std::string noun_;
  mutable std::mutex mutex_;
  std::map<std::string, Factory> factories_;
};

}  // namespace lamina
