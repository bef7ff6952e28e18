#pragma once

// Between the options of a loss or metric and the arguments that Keras takes.

#include <lamina/graph/options.h>
#include <lamina/layers/internal/core.h>

namespace lamina::detail {

/// Without what only says "the default" in Keras: null for a name or a list, and float32, in which all is computed.
Config plain_arguments(Config arguments, std::string_view class_name, bool has_dtype);

/// An empty list is Keras's null.
Config score_description(const char* family, const char* class_name, Config arguments);

/// The arguments with what `plain_arguments` takes, and with defaults as `score_description` writes them.
ArgumentList as_keras_takes(ArgumentList arguments);

template <Options T>
T read_score_options(const Config& arguments, std::string_view class_name) {
  constexpr bool has_dtype = requires(T options) { options.dtype; };
  return read_options<T>(plain_arguments(arguments, class_name, has_dtype), class_name);
}

/// Adds a loss or metric, also under its name in snake case.
template <class Class, Options ClassOptions, class Score>
void add_score(Registry<Score>& registry, const char* name, std::initializer_list<const char*> aliases) {
  registry.add(
      name,
      [name](const Config& arguments) -> Score { return Class(read_score_options<ClassOptions>(arguments, name)); },
      [] { return as_keras_takes(arguments_of<ClassOptions>()); });
  registry.add_alias(snake_case(name), name);
  for (const char* alias : aliases) registry.add_alias(alias, name);
}

/// Checks the options, and gives them a name if they have none.
template <Options T>
Config describe_score(const char* family, const char* class_name, T options, const char* default_name = nullptr) {
  check_options(options, class_name);
  if (options.name.empty()) options.name = default_name != nullptr ? default_name : snake_case(class_name);
  return score_description(family, class_name, write_options(options));
}

}  // namespace lamina::detail
