// A function travels once, as a graph without variables. The target binds its shared variables by name. The values of
// the others come with each call, as its last arguments, and go back as its last results.

#include "distributed/remote_runner.h"

#include <utility>

#include "functions/stored_values.h"
#include "ir/codec.h"
#include "ir/variable_state.h"

namespace lamina::detail {
namespace {

using namespace std::chrono_literals;

// What a message may take, on top of the time-out of a reset.
constexpr auto travel_time = 1s;

bool is_shared(const Variable& variable) { return variable.identity()->options.shared; }

/// What one rank has got from this one.
struct Sent {
  uint64_t session = 0;
  /// The functions that were sent, by name.
  std::map<std::string, std::weak_ptr<const Body>> functions;
  /// By a shared variable's id, how often it had been made when its value went.
  std::map<uint64_t, uint64_t> construction_counts;
};

void with_sent(const Connection& target, const std::function<void(Sent&)>& action) {
  static std::mutex mutex;
  static std::map<int, Sent> by_rank;
  const std::lock_guard lock(mutex);
  Sent& sent = by_rank[target.rank()];
  if (sent.session != target.session()) sent = {target.session(), {}, {}};
  action(sent);
}

Config describe_shared(const Variable& variable) {
  Config config = write_spec(variable.spec());
  config.set("name", variable.name());
  config.set("container", variable.container());
  return config;
}

Config describe_function(const BodyPtr& body) {
  const Program& program = body->program;
  Config variables = Config::list();
  for (const Variable& variable : program.variables)
    variables.push_back(is_shared(variable) ? describe_shared(variable) : Config());
  Config config = Config::map({{"variables", variables}, {"written", write_value(program.written)}});
  config.set("captures", Config::bytes(encoded(body->captures)));
  config.set("graph", write_without_variables(body));
  return config;
}

/// Gives the target the function, and the first values of shared variables that were made since it last heard of them.
void load(const Connection& target, const BodyPtr& body) {
  bool is_known = false;
  Config ended = Config::list();
  std::vector<std::pair<Variable, uint64_t>> made;
  with_sent(target, [&](Sent& sent) {
    for (const Variable& variable : body->program.variables) {
      const uint64_t construction_count = variable.identity()->construction_count;
      if (is_shared(variable) && sent.construction_counts[variable.identity()->id] != construction_count)
        made.emplace_back(variable, construction_count);
    }
    is_known = sent.functions.contains(body->name);
    if (is_known) return;
    for (const auto& [name, function] : sent.functions) {
      if (function.expired()) ended.push_back(name);
    }
    for (const Config& name : ended.items()) sent.functions.erase(name.as_text());
  });
  if (is_known && made.empty()) return;

  Config first_values = Config::list();
  for (const auto& entry : made) {
    if (!entry.first.initialized()) continue;
    Config variable = describe_shared(entry.first);
    variable.set("value", Config::bytes(encoded(Tensors{entry.first.read()})));
    first_values.push_back(std::move(variable));
  }
  Config request = Config::map({{"do", "load"}, {"name", body->name}, {"ended", ended}});
  request.set("first_values", std::move(first_values));
  request.set("function", is_known ? Config() : describe_function(body));
  target.ask(runner_service, std::move(request)).get();
  with_sent(target, [&](Sent& sent) {
    sent.functions[body->name] = body;
    for (const auto& [variable, construction_count] : made)
      sent.construction_counts[variable.identity()->id] = construction_count;
  });
}

}  // namespace

RemoteRunner::RemoteRunner(Connection target)
    : target_(std::move(target)), id_(target_.ask(runner_service, Config::map({{"do", "open"}})).get().as_integer()) {}

RemoteRunner::~RemoteRunner() { target_.tell(runner_service, Config::map({{"do", "drop"}, {"runner", id_}})); }

Tensors RemoteRunner::call(const BodyPtr& body, const Tensors& arguments) const {
  require(
      Frame::current().trace() == nullptr && !Frame::current().is_recorded() &&
          std::all_of(arguments.begin(), arguments.end(), std::mem_fn(&Tensor::concrete)),
      "a call on another rank cannot be traced or differentiated. Put all of that into the function that runs there.");
  load(target_, body);

  const Program& program = body->program;
  Variables written;
  std::vector<std::unique_lock<std::recursive_timed_mutex>> writing;
  for (const size_t position : program.written) {
    if (!is_shared(program.variables[position]))
      writing.emplace_back(written.emplace_back(program.variables[position]).identity()->writer);
  }
  Tensors inputs = arguments;
  for (const Variable& variable : program.variables) {
    if (!is_shared(variable)) inputs.push_back(variable.read());
  }
  Config request = Config::map({{"do", "call"}, {"runner", id_}, {"name", body->name}});
  request.set("arguments", Config::bytes(encoded(inputs)));
  const Tensors outputs = decoded_tensors(target_.ask(runner_service, std::move(request)).get().as_bytes());
  for (size_t i = 0; i < written.size(); ++i) written[i].identity()->store(outputs.at(program.result_count() + i));
  return part(outputs, 0, program.result_count());
}

bool RemoteRunner::is_open() const {
  try {
    return target_.ask(runner_service, Config::map({{"do", "is_open"}, {"runner", id_}})).get().as_bool();
  } catch (const std::exception&) {
    return false;  // The rank is gone.
  }
}

bool reset_remotely(const Connection& target, const std::vector<std::string>& containers,
                    std::chrono::milliseconds timeout) {
  const auto deadline = Reply::Clock::now() + timeout;
  const auto answer_to = [&](Config request, Reply::Clock::time_point due, const char* outcome) {
    const Reply reply = target.ask(runner_service, std::move(request));
    if (reply.wait_until(due + travel_time)) return reply.get();
    throw DeadlineExceededError(format_text("deadline exceeded: the target '{}' does not answer after {} ms, so {}.",
                                            rank_target(target.rank()), timeout.count(), outcome));
  };
  // Else a rank that wakes up would free the state long after this call has failed.
  answer_to(Config::map({{"do", "answer"}}), deadline, "nothing was freed");
  const auto now = Reply::Clock::now();
  const auto left = std::max(std::chrono::ceil<std::chrono::milliseconds>(deadline - now), 0ms);
  const Config request = Config::map({{"do", "reset"}, {"containers", write_value(containers)}, {"ms", left.count()}});
  return answer_to(request, now + left, "it is not known whether it has freed the state").as_bool();
}

}  // namespace lamina::detail
