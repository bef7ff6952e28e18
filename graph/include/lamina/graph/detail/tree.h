#pragma once

// The values that compiled functions and control flow take and return: tensors, variables, plain values, and vectors,
// arrays, tuples, maps, optionals and LAMINA_OPTIONS structs of them, nested at will.

#include <lamina/graph/options.h>
#include <lamina/graph/variable.h>

#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>

namespace lamina::detail {

template <class T>
concept PlainValue = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<T, Dim>;
template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};
template <class T>
concept OptionalLike = requires(T value) {
  value.has_value();
  *value;
};
template <class T>
concept SizedRange = requires(T value) {
  typename T::value_type;
  value.begin() != value.end();
  value.size();
};

template <class Value>
constexpr bool is_tree() {
  using T = std::remove_cvref_t<Value>;
  if constexpr (std::same_as<T, Tensor> || std::same_as<T, Variable> || PlainValue<T> || Options<T>) {
    return true;
  } else if constexpr (TupleLike<T>) {
    return []<size_t... I>(std::index_sequence<I...>) { return (is_tree<std::tuple_element_t<I, T>>() && ...); }
    (std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (OptionalLike<T> || SizedRange<T>) {
    // A view would outlive what it points to.
    return is_tree<typename T::value_type>() && (OptionalLike<T> || requires(T value) { value.clear(); });
  } else {
    return false;
  }
}

/// Calls `leaf` with each tensor, variable and plain value, and with each length, in a fixed order.
template <class Value, class Leaf>
void walk_tree(Value& value, Leaf&& leaf) {
  using T = std::remove_cv_t<Value>;
  static_assert(is_tree<T>(), "only tensors, variables, plain values and containers of them can be traced");
  if constexpr (Options<T>) {
    T::describe(value, [&](const char*, auto& member, const auto&...) { walk_tree(member, leaf); });
  } else if constexpr (TupleLike<T>) {
    std::apply([&](auto&... items) { (walk_tree(items, leaf), ...); }, value);
  } else if constexpr (OptionalLike<T>) {
    leaf(value.has_value());
    if (value.has_value()) walk_tree(*value, leaf);
  } else if constexpr (std::same_as<T, std::vector<bool>>) {
    leaf(value.size());
    for (const bool item : value) leaf(item);
  } else if constexpr (SizedRange<T>) {
    leaf(value.size());
    for (auto& item : value) walk_tree(item, leaf);
  } else {
    leaf(value);
  }
}

/// A tree taken apart.
struct Flattened {
  /// The tensors that are defined, each followed by its mask if it has one.
  Tensors tensors;
  /// Everything but the tensors, as bytes that are equal for equal trees.
  std::string structure;

  template <class Tree>
  void add(const Tree& tree) {
    walk_tree(tree, [this]<class Leaf>(const Leaf& leaf) {
      if constexpr (std::same_as<Leaf, Tensor>) {
        structure += leaf.defined() ? 'T' : '0';
        if (leaf.defined()) tensors.push_back(leaf);
        if (const Tensor mask = leaf.mask(); mask.defined()) {
          structure += 'M';
          tensors.push_back(mask);
        }
      } else if constexpr (std::same_as<Leaf, Variable>) {
        add(id_of(leaf));
      } else if constexpr (std::same_as<Leaf, long double>) {
        add(static_cast<double>(leaf));
      } else {
        structure.append(reinterpret_cast<const char*>(&leaf), sizeof(Leaf));
      }
    });
  }

 private:
  static uint64_t id_of(const Variable& variable);
};

template <class Tree>
Flattened flatten(const Tree& tree) {
  Flattened flat;
  flat.add(tree);
  return flat;
}

/// `tree` with its tensors replaced by those that begin at `next`.
template <class Tree>
Tree with_tensors(Tree tree, Tensors::const_iterator next) {
  walk_tree(tree, [&]<class Leaf>([[maybe_unused]] Leaf&& leaf) {
    if constexpr (std::same_as<Leaf, Tensor&>) {
      const bool is_masked = leaf.mask().defined();
      if (leaf.defined()) leaf = *next++;
      if (is_masked) leaf = leaf.with_mask(*next++);
    }
  });
  return tree;
}

/// Runs `callable`, giving an empty tuple for void.
template <class Callable, class... Arguments>
auto call_for_tree(Callable& callable, Arguments&&... arguments) {
  if constexpr (std::is_void_v<std::invoke_result_t<Callable&, Arguments...>>) {
    callable(std::forward<Arguments>(arguments)...);
    return std::tuple<>();
  } else {
    return callable(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace lamina::detail
