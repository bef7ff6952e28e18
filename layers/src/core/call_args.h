#pragma once

// A call's keywords as one list, in which the members of CallArgs and a layer's own keywords are alike.

#include <lamina/graph/detail/arguments.h>
#include <lamina/layers/call_args.h>

#include <functional>

namespace lamina::detail {

using KeywordList = std::vector<std::pair<std::string, KeywordValue>>;
/// The keywords that the call gives: first the members of CallArgs, then the others by name.
KeywordList given_keywords(const CallArgs& args);

/// The defined tensors of those keywords, in the same order.
Tensors keyword_tensors(const CallArgs& args);
/// `args` with the last of `values` in the places of its tensors. The values before them stay in `values`.
CallArgs take_keyword_tensors(const CallArgs& args, Tensors& values);

/// `args` as a layer's body gets them, with an entry for each keyword that it declares. Refuses a keyword that it
/// does not declare, and a value of the wrong kind.
CallArgs checked_call_args(const CallArgs& args, const std::vector<Keyword>& declared);

/// The `call` of a config's entry, which is an empty map if no keyword is given.
Config write_call_args(const CallArgs& args, const std::vector<Keyword>& declared,
                       const std::function<Config(const Tensor&)>& name_of);
CallArgs read_call_args(const Config& config, const std::vector<Keyword>& declared,
                        const std::function<Tensor(const Config& name)>& named);
/// The keys that `read_call_args` takes, for `lamina help` and the schema.
ArgumentList describe_call_args(const std::vector<Keyword>& declared);

}  // namespace lamina::detail
