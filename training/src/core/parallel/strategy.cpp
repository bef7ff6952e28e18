#include "core/parallel/strategy.h"

#include <lamina/graph/device.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/configs.h>

#include <algorithm>
#include <utility>

namespace lamina {
namespace {

/// Null unless there are several ranks.
thread_local const DataParallelOptions* active_options = nullptr;
thread_local int open_strategies = 0;

}  // namespace

DataParallel::DataParallel(const DataParallelOptions& options) : options_(options), outer_(active_options) {
  if (process_count() == 1) return;
  detail::together(detail::share_random_seed);
  active_options = &options_;
  ++open_strategies;
  detail::set_follower(process_rank() != 0);
}

DataParallel::~DataParallel() {
  if (active_options != &options_) return;
  active_options = outer_;
  if (--open_strategies == 0) detail::set_follower(false);
}

namespace detail {

Ranks current_ranks() { return active_options != nullptr ? Ranks{process_rank(), process_count()} : Ranks(); }

Replication replication() {
  if (active_options == nullptr) return Replication::none;
  return active_options->sync_batch_norm ? Replication::with_batch_norm : Replication::plain;
}

Alone::Alone() : outer_(std::exchange(active_options, nullptr)) {}
Alone::~Alone() { active_options = outer_; }

BatchNormSync::BatchNormSync(bool is_wanted) : outer_(active_options) {
  static const DataParallelOptions synchronized = {.sync_batch_norm = true};
  if (is_wanted && outer_ != nullptr) active_options = &synchronized;
}
BatchNormSync::~BatchNormSync() { active_options = outer_; }

void in_parallel(const std::function<void()>& work) { is_data_parallel() ? together(work) : work(); }
unsigned on_any_replica(unsigned bits) { return is_data_parallel() ? on_any_rank(bits) : bits; }
std::string from_first_replica(std::string bytes) {
  return is_data_parallel() ? from_first_rank(bytes) : std::move(bytes);
}

void require_same_on_all_ranks(const Config& facts) {
  if (!is_data_parallel()) return;
  const std::string own = io::to_json(facts), first = from_first_rank(own);
  if (own == first) return;
  const Config expected = io::parse_json(first, "rank 0"), found = io::parse_json(own, "this rank");
  for (const std::string& key : found.keys()) {
    const Config* other = expected.find(key);
    require(other != nullptr && *other == found.at(key),
            "all ranks must train alike, but '{}' is {} here, and {} on rank 0.", key, found.at(key),
            other != nullptr ? *other : Config());
  }
}

void copy_from_first_rank(const Variables& variables) {
  if (!is_data_parallel()) return;
  Variables shared;
  std::ranges::copy_if(variables, std::back_inserter(shared),
                       [](const Variable& variable) { return variable.role() != Role::carried_state; });
  require_same_on_all_ranks(Config::map({{"the number of variables", shared.size()}}));
  Config facts = Config::list();
  for (const Variable& variable : shared) facts.push_back(to_text(variable.spec()));
  require_same_on_all_ranks(Config::map({{"the list of variables", facts}}));
  const bool is_first = process_rank() == 0;
  const std::string bytes = from_first_rank(is_first ? encoded(Tensors(shared.begin(), shared.end())) : "");
  if (is_first) return;
  const Tensors values = decoded_tensors(bytes);
  for (size_t i = 0; i < shared.size(); ++i) shared[i].assign(values[i]);
}

}  // namespace detail
}  // namespace lamina
