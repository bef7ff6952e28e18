#include <mutex>

#include "federated/executors/intrinsics.h"
#include "federated/executors/reductions.h"
#include "federated/executors/tokens.h"

namespace lamina::federated {
namespace {

using Helds = std::vector<Held>;

struct Federated;
using FederatedPtr = std::shared_ptr<const Federated>;

struct Federated {
  enum class Kind : uint8_t { unplaced, placed, structure, intrinsic };

  Kind kind;
  /// An intrinsic, or an unplaced value that is not data. A function goes to a child only when it is needed there: the
  /// server may well lack the clients' host functions.
  std::optional<Value> value = {};
  Intrinsic intrinsic = Intrinsic::value;
  std::vector<FederatedPtr> items = {};
  /// A placed value has one of these. An unplaced one keeps the copies made of it, and so a graph its variables.
  mutable Helds at_server = {}, at_clients = {};
};

FederatedPtr share(Federated value) { return std::make_shared<const Federated>(std::move(value)); }
FederatedPtr unplaced(const Held& at_server) {
  return share({.kind = Federated::Kind::unplaced, .at_server = {at_server}});
}
Token unplaced_token(const Held& at_server) { return unplaced(at_server); }

FederatedPtr placed(Helds members, Placement placement) {
  Federated value{Federated::Kind::placed};
  (placement == Placement::server ? value.at_server : value.at_clients) = std::move(members);
  return share(std::move(value));
}

Placement placement_of(const Federated& value) {
  return value.at_server.empty() ? Placement::clients : Placement::server;
}

const Helds& members_of(const Federated& value) { return value.at_server.empty() ? value.at_clients : value.at_server; }

std::vector<Value> computed(const Helds& members) { return Future<Value>::get_all(each_of(members, &Held::compute)); }

class FederatingExecutor : public ExecutorBody, public std::enable_shared_from_this<FederatingExecutor> {
 public:
  FederatingExecutor(Executor server, std::vector<Executor> clients)
      : server_{std::move(server)}, clients_(std::move(clients)) {
    require(!clients_.empty(), "a federating executor needs at least one client.");
  }

  Future<Token> create_value(const Value& value, const Type& type) override {
    if (value.node().is_data) return server().create_value(value, type).then(unplaced_token);
    return Future<Token>::start([self = shared_from_this(), value, type] { return self->create(value, type); });
  }

  Future<Token> create_call(const Held& function, const Held& argument) override {
    return Future<Token>::start([self = shared_from_this(), function, argument] {
      const FederatedPtr callee = kept<Federated>(function), given = kept<Federated>(argument);
      if (callee->kind == Federated::Kind::intrinsic)
        return self->run_intrinsic(callee->intrinsic, *given, function.type());
      const Held own = self->on_server(*callee);
      return unplaced(self->server().create_call(own, self->on_server(*given)).get());
    });
  }

  Future<Token> create_struct(const Helds& items, const std::vector<std::string>& /*names*/) override {
    return Future<Token>::ready(share({.kind = Federated::Kind::structure, .items = each_of(items, kept<Federated>)}));
  }

  Future<Token> create_selection(const Held& source, size_t index) override {
    const FederatedPtr whole = kept<Federated>(source);
    if (whole->kind == Federated::Kind::structure) return Future<Token>::ready(whole->items[index]);
    return server().create_selection(whole->at_server[0], index).then(unplaced_token);
  }

  Future<Value> compute(const Held& value) override {
    return Future<Value>::start([value] { return value_of(*kept<Federated>(value), value.type()); });
  }

 private:
  const Executor& server() const { return server_[0]; }
  const std::vector<Executor>& children_at(Placement placement) const {
    return placement == Placement::server ? server_ : clients_;
  }

  /// All children have their request before any is waited for.
  template <class Ask>
  Helds ask_each(Placement placement, const Ask& ask) const {
    const std::vector<Executor>& children = children_at(placement);
    std::vector<Future<Held>> answers;
    answers.reserve(children.size());
    for (size_t i = 0; i < children.size(); ++i) answers.push_back(ask(children[i], i));
    return Future<Held>::get_all(answers);
  }

  /// An executor that stands for several clients gets it once.
  FederatedPtr place(const Value& member, const Type& type) const {
    std::map<const ExecutorBody*, Future<Held>> sent;
    const auto send = [&](const Executor& child, size_t /*index*/) {
      const ExecutorBody* body = child.body().get();
      if (!sent.contains(body)) sent.emplace(body, child.create_value(member, type.member()));
      return sent.at(body);
    };
    return placed(ask_each(type.placement(), send), type.placement());
  }

  FederatedPtr create(const Value& value, const Type& type) const {
    if (value.node().is_data) return unplaced(server().create_value(value, type).get());
    switch (value.kind()) {
      case Value::Kind::structure: {
        Federated whole{Federated::Kind::structure};
        for (size_t i = 0; i < value.items().size(); ++i) whole.items.push_back(create(value[i], type.items()[i]));
        return share(std::move(whole));
      }
      case Value::Kind::placed: return value.all_equal() ? place(value.member(), type) : deal_out(value.items(), type);
      case Value::Kind::intrinsic:
        return share({Federated::Kind::intrinsic, value, find_intrinsic(value.intrinsic_name(), type)});
      case Value::Kind::computation:
        require(!value.computation().node().has_placed,
                "the computation {} has placed values in it, so the server or a client cannot run it alone. Only a "
                "resolving executor above the federating one can.",
                value.computation());
        if (type.kind() != Type::Kind::function) return unplaced(server().create_value(value).get());
        [[fallthrough]];
      default: return share({Federated::Kind::unplaced, value});
    }
  }

  FederatedPtr deal_out(const std::vector<Value>& members, const Type& type) const {
    require(members.size() == clients_.size(), "the value of {} has {} members, but there are {} clients.", type,
            members.size(), clients_.size());
    const auto send = [&](const Executor& client, size_t i) { return client.create_value(members[i], type.member()); };
    return placed(ask_each(Placement::clients, send), Placement::clients);
  }

  static Value value_of(const Federated& own, const Type& type) {
    if (own.value) return *own.value;
    if (own.kind == Federated::Kind::structure) {
      std::vector<Value> items;
      for (size_t i = 0; i < own.items.size(); ++i) items.push_back(value_of(*own.items[i], type.items()[i]));
      return Value::structure(std::move(items));
    }
    if (own.kind == Federated::Kind::unplaced) return own.at_server[0].compute().get();
    if (!type.all_equal()) return Value::at_clients(computed(own.at_clients));
    Value member = members_of(own)[0].compute().get();
    return type.placement() == Placement::server ? Value::at_server(std::move(member))
                                                 : Value::at_all_clients(std::move(member));
  }

  /// Copies of an unplaced value, in each child at `placement`.
  Helds copies_at(Placement placement, const Federated& own) const {
    Helds& copies = placement == Placement::server ? own.at_server : own.at_clients;
    std::unique_lock lock(mutex_);
    if (!copies.empty()) return copies;
    lock.unlock();
    const Value value = own.value ? *own.value : own.at_server[0].compute().get();
    const Type type = own.value ? type_of(value) : own.at_server[0].type();
    const Helds made =
        ask_each(placement, [&](const Executor& child, size_t) { return child.create_value(value, type); });
    lock.lock();
    if (copies.empty()) copies = made;
    return copies;
  }

  Held on_server(const Federated& own) const {
    if (own.kind == Federated::Kind::unplaced) return copies_at(Placement::server, own)[0];
    require(own.kind == Federated::Kind::structure, "only an intrinsic can take placed values or intrinsics.");
    return server().create_struct(each_of(own.items, [&](const FederatedPtr& item) { return on_server(*item); })).get();
  }

  FederatedPtr run_intrinsic(Intrinsic intrinsic, const Federated& argument, const Type& type) const {
    const Type& result = type.result();
    const std::vector<FederatedPtr>& items = argument.items;
    switch (intrinsic) {
      case Intrinsic::value: return place(value_of(argument, type.parameter()), result);
      case Intrinsic::broadcast: return place(argument.at_server[0].compute().get(), result);
      case Intrinsic::map: return map(*items[0], *items[1]);
      case Intrinsic::zip: return zip(items);
      case Intrinsic::sum: return place(sum_of(computed(argument.at_clients), result.member()), result);
      case Intrinsic::weighted_mean: {
        const auto weights =
            each_of(computed(items[1]->at_clients), [](const Value& weight) { return weight.tensor().item<double>(); });
        return place(weighted_mean_of(computed(items[0]->at_clients), weights, result.member()), result);
      }
      default: return aggregate(items[0]->at_clients, *items[1], *items[2], *items[3]);
    }
  }

  FederatedPtr map(const Federated& function, const Federated& value) const {
    const Placement placement = placement_of(value);
    const Helds functions = copies_at(placement, function);
    const auto call = [&](const Executor& child, size_t i) {
      return child.create_call(functions[i], members_of(value)[i]);
    };
    return placed(ask_each(placement, call), placement);
  }

  FederatedPtr zip(const std::vector<FederatedPtr>& values) const {
    const Placement placement = placement_of(*values[0]);
    const auto join = [&](const Executor& child, size_t i) {
      return child.create_struct(each_of(values, [&](const FederatedPtr& value) { return members_of(*value)[i]; }));
    };
    return placed(ask_each(placement, join), placement);
  }

  FederatedPtr aggregate(const Helds& members, const Federated& zero, const Federated& accumulate,
                         const Federated& report) const {
    const std::vector<Value> values = computed(members);
    const Held step = on_server(accumulate);
    Held total = on_server(zero);
    for (size_t i = 0; i < values.size(); ++i) {
      const Held next = server().create_value(values[i], members[i].type()).get();
      total = server().create_call(step, server().create_struct({total, next}).get()).get();
    }
    return placed({server().create_call(on_server(report), total).get()}, Placement::server);
  }

  /// A list of one, so that both placements are handled alike.
  const std::vector<Executor> server_, clients_;
  /// Guards the copies of unplaced values.
  mutable std::mutex mutex_;
};

}  // namespace

Executor federating_executor(Executor server, std::vector<Executor> clients) {
  return Executor(std::make_shared<FederatingExecutor>(std::move(server), std::move(clients)));
}

}  // namespace lamina::federated
