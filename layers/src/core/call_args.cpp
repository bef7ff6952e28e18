#include "core/call_args.h"

#include <lamina/layers/detail/model_entries.h>

#include <algorithm>

namespace lamina::detail {
namespace {

struct WrittenArgs {
  LAMINA_OPTIONS((std::optional<bool>, training, {}), (Config, mask, {}), (Config, initial_state, {}),
                 (Config, attention_mask, {}), (bool, return_attention_scores, false), (bool, use_causal_mask, false))
};

template <class Args, class Visit>
void for_each_tensor(Args& args, const Visit& visit) {
  for (auto* list : {&args.mask, &args.initial_state}) {
    for (auto& tensor : *list) {
      if (tensor.defined()) visit(tensor);
    }
  }
  if (args.attention_mask.defined()) visit(args.attention_mask);
}

}  // namespace

Tensors keyword_tensors(const CallArgs& args) {
  Tensors tensors;
  for_each_tensor(args, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

CallArgs take_keyword_tensors(CallArgs args, Tensors& values) {
  const size_t first = values.size() - keyword_tensors(args).size();
  size_t next = first;
  for_each_tensor(args, [&](Tensor& tensor) { tensor = values[next++]; });
  values.resize(first);
  return args;
}

void check_keywords(const CallArgs& args, const std::vector<std::string>& taken) {
  const auto check = [&](const char* keyword, bool is_set) {
    require(!is_set || std::find(taken.begin(), taken.end(), keyword) != taken.end(), "its call takes no '{}'.",
            keyword);
  };
  check("initial_state", !args.initial_state.empty());
  check("attention_mask", args.attention_mask.defined());
  check("return_attention_scores", args.return_attention_scores);
  check("use_causal_mask", args.use_causal_mask);
}

Config write_call_args(const CallArgs& args, const std::function<Config(const Tensor&)>& name_of) {
  Config config = Config::map();
  const auto write_list = [&](const char* keyword, const Tensors& tensors) {
    if (std::none_of(tensors.begin(), tensors.end(), std::mem_fn(&Tensor::defined))) return;
    Config& names = config.set(keyword, Config::list());
    for (const Tensor& tensor : tensors) names.push_back(tensor.defined() ? name_of(tensor) : Config());
  };
  if (args.training.is_set()) config.set("training", bool{args.training});
  write_list("mask", args.mask);
  write_list("initial_state", args.initial_state);
  if (args.attention_mask.defined()) config.set("attention_mask", name_of(args.attention_mask));
  if (args.return_attention_scores) config.set("return_attention_scores", true);
  if (args.use_causal_mask) config.set("use_causal_mask", true);
  return config;
}

ArgumentList call_arguments() { return arguments_of<WrittenArgs>(); }

CallArgs read_call_args(const Config& config, const std::function<Tensor(const Config&)>& named) {
  const auto written = read_options<WrittenArgs>(config, "a call");
  const auto one = [&](const Config& name) { return name.is_null() ? Tensor() : named(name); };
  const auto list = [&](const Config& names) {
    Tensors tensors;
    if (names.is_null()) return tensors;
    for (const Config& name : names.one_or_more()) tensors.push_back(one(name));
    return tensors;
  };
  return {.training = written.training ? TrainingMode(*written.training) : TrainingMode(),
          .mask = list(written.mask),
          .initial_state = list(written.initial_state),
          .attention_mask = one(written.attention_mask),
          .return_attention_scores = written.return_attention_scores,
          .use_causal_mask = written.use_causal_mask};
}

}  // namespace lamina::detail
