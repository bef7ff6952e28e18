#pragma once

#include <lamina/graph/detail/arguments.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace lamina {

namespace detail {

/// The part of a Registry that does not depend on its type.
class RegistryCore {
 public:
  using Factory = std::shared_ptr<const void>;
  using Describe = ArgumentList (*)();

  explicit RegistryCore(std::string noun);
  void add(const std::string& name, Factory factory, Describe describe) const;
  void add_alias(const std::string& alias, const std::string& name) const;
  bool contains(const std::string& name) const;
  std::vector<std::string> names() const;
  std::vector<ClassInfo> classes() const;
  /// Refuses an unknown name.
  Factory factory(const std::string& name) const;
  void set_traits(const std::string& name, const std::shared_ptr<const void>& traits) const;
  /// The class's traits; null for an unknown name, and for a class that was given none.
  std::shared_ptr<const void> traits(const std::string& name) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

/// Makes objects of one family from `Name` or `{Name: {argument: value}}`. It is open to users' own classes, and safe
/// across threads.
template <class T>
class Registry {
 public:
  using Factory = std::function<T(const Config& arguments)>;

  /// `noun` names the family in errors: "layer".
  Registry(std::string noun, void (*add_built_ins)(Registry&)) : core_(std::move(noun)) { add_built_ins(*this); }
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// `make` gets the arguments as checked options, which `lamina help` then knows too. Replaces any class of that name.
  template <Options ClassOptions, class Make>
  void add(const std::string& name, Make make) {
    const auto factory = [name, make](const Config& arguments) -> T {
      return make(read_options<ClassOptions>(arguments, name));
    };
    add(name, factory, detail::arguments_of<ClassOptions>);
  }
  /// Adds a class whose factory reads the arguments by itself.
  void add(const std::string& name, Factory factory) { add(name, std::move(factory), nullptr); }
  void add(const std::string& name, Factory factory, detail::RegistryCore::Describe describe) {
    core_.add(name, std::make_shared<const Factory>(std::move(factory)), describe);
  }
  /// Another name for a class that was added: Keras's "adam" for Adam.
  void add_alias(const std::string& alias, const std::string& name) { core_.add_alias(alias, name); }

  /// Says what kind of `T` a class that was added makes, for code that has only its name. Its aliases share that.
  template <class Made = T>
  void set_traits(const std::string& name, typename Made::Traits traits) {
    core_.set_traits(name, std::make_shared<const typename Made::Traits>(std::move(traits)));
  }
  /// An unknown class has the default traits.
  template <class Made = T>
  typename Made::Traits traits(const std::string& name) const {
    const auto found = std::static_pointer_cast<const typename Made::Traits>(core_.traits(name));
    return found != nullptr ? *found : typename Made::Traits{};
  }

  bool contains(const std::string& name) const { return core_.contains(name); }
  std::vector<std::string> names() const { return core_.names(); }
  std::vector<detail::ClassInfo> classes() const { return core_.classes(); }

  T make(const Config& description) const {
    return located(description.where(), [&] {
      const auto factory = std::static_pointer_cast<const Factory>(core_.factory(description.class_name()));
      return (*factory)(description.arguments());
    });
  }

 private:
  detail::RegistryCore core_;
};

}  // namespace lamina
