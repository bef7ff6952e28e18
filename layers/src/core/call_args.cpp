#include "core/call_args.h"

#include <lamina/layers/detail/make_layer.h>

#include <algorithm>
#include <set>

namespace lamina {
namespace {

using detail::KeywordList;
using KeywordKind = Keyword::Kind;

/// Visits the keywords that are members. The list is closed: a new keyword is declared by its layer.
template <class Args, class Visit>
void for_each_member(Args& args, const Visit& visit) {
  visit(Keyword::value("training"), args.training);
  visit(Keyword::tensors("mask"), args.mask);
  visit(Keyword::tensors("initial_state"), args.initial_state);
  visit(Keyword::tensor("attention_mask"), args.attention_mask);
  visit(Keyword::value("return_attention_scores"), args.return_attention_scores);
  visit(Keyword::value("use_causal_mask"), args.use_causal_mask);
}

/// The same members as a config writes them, for `lamina help`.
struct MemberKeywordRows {
  LAMINA_OPTIONS(  //
      (std::optional<bool>, training, {}, "Fixes this call's mode, whatever the step's; null follows the step."),
      (Config, mask, {}, "For each input, the name of a result to use as its mask."),
      (Config, initial_state, {}, "The names of the results that a recurrent layer starts from."),
      (Config, attention_mask, {}, "The name of a result that says which keys each query may see."),
      (bool, return_attention_scores, false, "Gives the attention weights as a second result."),
      (bool, use_causal_mask, false, "Keeps each query from seeing later keys."))
};

// A member that has its default counts as not given.
KeywordValue from_member(TrainingMode mode) { return mode.is_set() ? KeywordValue(bool{mode}) : KeywordValue(); }
KeywordValue from_member(bool flag) { return flag ? KeywordValue(true) : KeywordValue(); }
KeywordValue from_member(const Tensor& tensor) { return tensor.defined() ? KeywordValue(tensor) : KeywordValue(); }
KeywordValue from_member(const TensorList& tensors) { return tensors; }

void to_member(const KeywordValue& value, TrainingMode& mode) { mode = value.plain.as_bool(); }
void to_member(const KeywordValue& value, bool& flag) { flag = value.plain.as_bool(); }
void to_member(const KeywordValue& value, Tensor& tensor) { tensor = value.tensors.at(0); }
void to_member(const KeywordValue& value, TensorList& tensors) { tensors = value.tensors; }

bool is_given(const KeywordValue& value) { return !value.tensors.empty() || !value.plain.is_null(); }

const std::vector<Keyword>& member_keywords() {
  static const std::vector<Keyword> members = [] {
    std::vector<Keyword> found;
    const CallArgs none;
    for_each_member(none, [&](Keyword keyword, const auto& /*member*/) { found.push_back(keyword); });
    return found;
  }();
  return members;
}

const Keyword* find_keyword(const std::vector<Keyword>& keywords, std::string_view name) {
  const auto found = std::ranges::find(keywords, name, &Keyword::name);
  return found != keywords.end() ? &*found : nullptr;
}

/// Null if a layer that declares these does not take the keyword.
const Keyword* taken_keyword(const std::vector<Keyword>& declared, std::string_view name) {
  return find_keyword(name == "training" || name == "mask" ? member_keywords() : declared, name);
}

std::vector<Keyword> with_members(const std::vector<Keyword>& declared) {
  std::vector<Keyword> all = member_keywords();
  for (const Keyword& keyword : declared) {
    if (find_keyword(all, keyword.name) == nullptr) all.push_back(keyword);
  }
  return all;
}

std::vector<std::string> keyword_names(const std::vector<Keyword>& keywords) {
  std::vector<std::string> names;
  names.reserve(keywords.size());
  for (const Keyword& keyword : keywords) names.emplace_back(keyword.name);
  return names;
}

void set_keyword(CallArgs& args, const std::string& name, const KeywordValue& value) {
  if (find_keyword(member_keywords(), name) == nullptr) {
    args.keywords[name] = value;
    return;
  }
  try {
    for_each_member(args, [&](Keyword keyword, auto& member) {
      if (keyword.name == name) to_member(value, member);
    });
  } catch (Error& error) {
    detail::rethrow_for_keyword(error, value.plain, "a call", name);
  }
}

KeywordValue declared_value(const CallArgs& args, const std::string& name) {
  std::optional<KeywordValue> found;
  for_each_member(args, [&](Keyword keyword, const auto& member) {
    if (keyword.name == name) found = from_member(member);
  });
  if (const auto own = args.keywords.find(name); own != args.keywords.end()) found = own->second;
  if (!found) refuse("it reads the keyword '{}', which is not among its 'keywords'.", name);
  return *found;
}

void check_kind(const Keyword& keyword, const KeywordValue& value) {
  if (keyword.kind == KeywordKind::value) {
    require(value.tensors.empty(), "its call's '{}' must be a plain value, got a tensor.", keyword.name);
    return;
  }
  require(value.plain.is_null(), "its call's '{}' must be a tensor, got {}.", keyword.name, value.plain);
  require(keyword.kind == KeywordKind::tensors || value.tensors.size() == 1,
          "its call's '{}' must be one tensor, got {}.", keyword.name, value.tensors.size());
}

}  // namespace

Tensor CallArgs::tensor(const std::string& name) const {
  const KeywordValue value = declared_value(*this, name);
  if (!is_given(value)) return {};
  check_kind(Keyword::tensor(name), value);
  return value.tensors[0];
}

Tensors CallArgs::tensors(const std::string& name) const {
  const KeywordValue value = declared_value(*this, name);
  check_kind(Keyword::tensors(name), value);
  return value.tensors;
}

Config CallArgs::plain(const std::string& name) const {
  const KeywordValue value = declared_value(*this, name);
  check_kind(Keyword::value(name), value);
  return value.plain;
}

namespace detail {

void rethrow_for_keyword(Error& error, const Config& value, std::string_view call, std::string_view name) {
  error.add_context(format_text("{}'s '{}': ", call, name));
  error.locate(value.where());
  throw;
}

Keyword resolved_keyword(Keyword declared) {
  const Keyword* member = find_keyword(member_keywords(), declared.name);
  return member != nullptr ? *member : declared;
}

KeywordList given_keywords(const CallArgs& args) {
  KeywordList given;
  const auto add = [&](std::string_view name, const KeywordValue& value) {
    if (is_given(value)) given.emplace_back(name, value);
  };
  for_each_member(args, [&](Keyword keyword, const auto& member) { add(keyword.name, from_member(member)); });
  for (const auto& [name, value] : args.keywords) add(name, value);
  return given;
}

Tensors keyword_tensors(const CallArgs& args) {
  Tensors tensors;
  for (const auto& given : given_keywords(args))
    std::ranges::copy_if(given.second.tensors, std::back_inserter(tensors), &Tensor::defined);
  return tensors;
}

CallArgs take_keyword_tensors(const CallArgs& args, Tensors& values) {
  const size_t first = values.size() - keyword_tensors(args).size();
  size_t next = first;
  CallArgs taken = args;
  for (auto& [name, value] : given_keywords(args)) {
    for (Tensor& tensor : value.tensors) {
      if (tensor.defined()) tensor = values[next++];
    }
    set_keyword(taken, name, value);
  }
  values.resize(first);
  return taken;
}

CallArgs checked_call_args(const CallArgs& args, const std::vector<Keyword>& declared) {
  CallArgs checked;
  for (const Keyword& keyword : declared) {
    if (find_keyword(member_keywords(), keyword.name) == nullptr) checked.keywords[std::string(keyword.name)] = {};
  }
  std::set<std::string> seen;
  for (const auto& [name, value] : given_keywords(args)) {
    const Keyword* keyword = taken_keyword(declared, name);
    if (keyword == nullptr)
      refuse("its call takes no '{}'.{}", name, declared.empty() ? "" : suggest(name, keyword_names(declared)));
    require(seen.insert(name).second, "its call got '{}' twice.", name);
    check_kind(*keyword, value);
    set_keyword(checked, name, value);
  }
  return checked;
}

Config write_call_args(const CallArgs& args, const std::vector<Keyword>& declared,
                       const std::function<Config(const Tensor&)>& name_of) {
  const std::vector<Keyword> known = with_members(declared);
  Config config = Config::map();
  for (const auto& [name, value] : given_keywords(args)) {
    if (value.tensors.empty()) config.set(name, value.plain);
    if (std::ranges::none_of(value.tensors, &Tensor::defined)) continue;
    Config names = Config::list();
    for (const Tensor& tensor : value.tensors) names.push_back(tensor.defined() ? name_of(tensor) : Config());
    const Keyword* keyword = find_keyword(known, name);
    config.set(name, keyword != nullptr && keyword->kind == KeywordKind::tensor ? names.items()[0] : names);
  }
  return config;
}

CallArgs read_call_args(const Config& config, const std::vector<Keyword>& declared,
                        const std::function<Tensor(const Config&)>& named) {
  // Keras writes some members at their defaults for layers that do not take them, so only the call refuses those.
  const std::vector<Keyword> known = with_members(declared);
  config.allow_only(keyword_names(known), "a call", "argument");
  CallArgs args;
  for (const Keyword& keyword : known) {
    const Config* written = config.find(keyword.name);
    if (written == nullptr) continue;
    KeywordValue value;
    if (keyword.kind == KeywordKind::value) {
      value.plain = *written;
    } else if (!written->is_null()) {
      for (const Config& name : written->one_or_more())
        value.tensors.push_back(name.is_null() ? Tensor() : named(name));
    }
    if (!is_given(value)) continue;
    located(written->where(), [&] {
      check_kind(keyword, value);
      set_keyword(args, std::string(keyword.name), value);
    });
  }
  return args;
}

ArgumentList describe_call_args(const std::vector<Keyword>& declared) {
  ArgumentList arguments = arguments_of<MemberKeywordRows>();
  for (const Keyword& keyword : with_members(declared)) {
    if (find_keyword(member_keywords(), keyword.name) != nullptr) continue;
    arguments.push_back({.name = std::string(keyword.name),
                         .description = "A keyword that a layer declares for its own calls.",
                         .type = &typeid(Config)});
  }
  return arguments;
}

}  // namespace detail
}  // namespace lamina
