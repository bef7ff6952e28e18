#pragma once

// The keywords of a layer's call: how a caller gives them, and how a layer declares and reads them.

#include <lamina/graph/options.h>
#include <lamina/graph/tensor.h>

#include <map>
#include <optional>
#include <string_view>

namespace lamina {

/// Whether a call is part of training. Left unset, it is what the call around it has, or false.
class TrainingMode {
 public:
  TrainingMode() = default;
  TrainingMode(bool training) : training_(training) {}
  operator bool() const { return training_.value_or(false); }
  bool is_set() const { return training_.has_value(); }

 private:
  std::optional<bool> training_;
};

/// One of the `keywords` that a layer's body declares. A member of CallArgs needs only its name.
struct Keyword {
  enum class Kind : uint8_t { value, tensor, tensors };

  constexpr explicit Keyword(std::string_view name, Kind kind = Kind::value) : name(name), kind(kind) {}
  /// A plain value is fixed when the call is traced, and may be of any type that an option can have.
  static constexpr Keyword value(std::string_view name) { return Keyword(name, Kind::value); }
  static constexpr Keyword tensor(std::string_view name) { return Keyword(name, Kind::tensor); }
  static constexpr Keyword tensors(std::string_view name) { return Keyword(name, Kind::tensors); }

  std::string_view name;
  Kind kind;
};

/// What a call gives for one keyword: a tensor, a list of tensors, or a plain value.
struct KeywordValue {
  KeywordValue() = default;
  KeywordValue(std::initializer_list<Tensor> given) : tensors(given) {}
  template <class Given>
  KeywordValue(const Given& given) {
    if constexpr (std::convertible_to<const Given&, TensorList>) {
      tensors = given;
    } else {
      plain = write_value(given);
    }
  }

  TensorList tensors;
  Config plain;
};

namespace detail {
/// Rethrows the error that is being handled, with the keyword's name and the place of its value.
[[noreturn]] void rethrow_for_keyword(Error& error, const Config& value, std::string_view call, std::string_view name);
}  // namespace detail

/// The keywords of one call. Every layer takes `training` and `mask`, and refuses any other that it does not declare.
struct CallArgs {
  TrainingMode training = {};
  /// For each input, a mask to take the place of its own. A body finds them on its inputs, by `Tensor::mask`.
  TensorList mask = {};
  TensorList initial_state = {};
  Tensor attention_mask = {};
  bool return_attention_scores = false, use_causal_mask = false;
  /// Any keyword by its name: `{.keywords = {{"gate", gate}, {"reverse", true}}}`.
  std::map<std::string, KeywordValue> keywords = {};

  // A body reads its keywords with these three. They refuse a name that it has not declared.

  /// The result is undefined if the call does not give the keyword.
  Tensor tensor(const std::string& name) const;
  Tensors tensors(const std::string& name) const;
  template <class Value>
  Value value(const std::string& name, Value otherwise) const {
    const Config given = plain(name);
    try {
      if (!given.is_null()) read_value(given, otherwise);
    } catch (Error& error) {
      detail::rethrow_for_keyword(error, given, "its call", name);
    }
    return otherwise;
  }

 private:
  Config plain(const std::string& name) const;
};

}  // namespace lamina
