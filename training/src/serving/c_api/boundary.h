#pragma once

// What all functions of the C API do at its boundary: they check pointers, read options and catch exceptions.

#include <lamina/graph/options.h>
#include <lamina/lamina_c.h>

namespace lamina::detail {

/// For a catch block.
lamina_error* caught_error() noexcept;

template <class Action>
lamina_error* error_of(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return caught_error();
  }
}

template <class Value>
Value* not_null(Value* argument, const char* name) {
  if (argument == nullptr) refuse("the argument '{}' is null.", name);
  return argument;
}

/// The place for a result. It comes first in a function, so that a failure leaves NULL or 0 there.
template <class Value>
Value& cleared(Value* result, const char* name) {
  return *not_null(result, name) = {};
}

/// The whole of a function that gives a list and its length. `find` gives a reference to what holds the list.
template <class Item, class Find>
lamina_error* give_list(const Item** list, const char* name, size_t* count, const Find& find) noexcept {
  return error_of([&] {
    cleared(count, "count");
    cleared(list, name);
    const auto& found = find();
    *list = found.data();
    *count = found.size();
  });
}

Config parsed_options(const char* text);

template <class CallOptions>
CallOptions options_in(const char* text, std::string_view function) {
  return read_options<CallOptions>(parsed_options(text), function);
}

/// Texts as C takes them.
class CTexts {
 public:
  explicit CTexts(std::vector<std::string> texts = {});
  CTexts(CTexts&&) = default;
  CTexts& operator=(CTexts&&) = default;

  const char* const* data() const { return pointers_.data(); }
  size_t size() const { return pointers_.size(); }

 private:
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

}  // namespace lamina::detail
