// The intrinsics' names and types.

#include "federated/executors/intrinsics.h"

#include <lamina/graph/internal/base.h>

#include <array>

#include "federated/executors/nodes.h"

namespace lamina::federated {
namespace {

struct Facts {
  const char* name;
  const char* parameter;
};
// In the order of the enum.
constexpr std::array<Facts, 7> intrinsics = {{
    {"federated_value", "tensors, structs and sequences"},
    {"federated_broadcast", "a value at the server"},
    {"federated_map", "a function and a placed value"},
    {"federated_zip", "a struct of values that are all at the server, or all at the clients"},
    {"federated_sum", "numbers at the clients"},
    {"federated_weighted_mean", "floats at the clients, and one number at each as its weight"},
    {"federated_aggregate", "a value at the clients, a zero, and functions to accumulate and to report"},
}};

const Facts& facts_of(Intrinsic intrinsic) { return intrinsics.at(static_cast<size_t>(intrinsic)); }

bool is_at(const Type& type, Placement placement) {
  return type.kind() == Type::Kind::placed && type.placement() == placement;
}

bool is_struct_of(const Type& type, size_t count) {
  return type.kind() == Type::Kind::structure && type.items().size() == count;
}

bool is_number(DType dtype) { return dtype != DType::boolean; }

bool has_only(const Type& type, bool (*wanted)(DType)) {
  if (type.kind() == Type::Kind::tensor) {
    const DType dtype = type.spec().dtype;
    // A sum would not fit a storage type.
    return wanted(dtype) && !detail::is_storage_type(dtype);
  }
  return type.kind() == Type::Kind::structure && std::all_of(type.items().begin(), type.items().end(),
                                                             [&](const Type& item) { return has_only(item, wanted); });
}

Type placed(const Type& member, Placement placement) {
  return placement == Placement::server ? Type::at_server(member) : Type::at_clients(member);
}

std::optional<Type> zip_result(const Type& values) {
  if (values.kind() != Type::Kind::structure || values.items().empty()) return {};
  const Placement placement = is_at(values.items()[0], Placement::server) ? Placement::server : Placement::clients;
  for (const Type& item : values.items()) {
    if (!is_at(item, placement)) return {};
  }
  return placed(Type::structure(each_of(values.items(), &Type::member), values.names()), placement);
}

std::optional<Type> mean_result(const Type& value, const Type& weight) {
  if (!is_at(value, Placement::clients) || !has_only(value.member(), is_floating)) return {};
  if (!is_at(weight, Placement::clients) || weight.member().kind() != Type::Kind::tensor) return {};
  if (weight.member().spec().rank() != 0 || !is_number(weight.member().spec().dtype)) return {};
  return Type::at_server(value.member());
}

std::optional<Type> aggregate_result(const Type& value, const Type& zero, const Type& accumulate, const Type& report) {
  if (!is_at(value, Placement::clients) || !zero.is_data()) return {};
  const Type after_one = type_of_call(accumulate, Type::structure({zero, value.member()}));
  return Type::at_server(type_of_call(report, type_of_call(accumulate, Type::structure({after_one, value.member()}))));
}

std::optional<Type> find_result(Intrinsic intrinsic, const Type& given, Placement of_value) {
  const std::vector<Type>& items = given.node().parts;
  switch (intrinsic) {
    case Intrinsic::value:
      if (!given.is_data()) return {};
      return of_value == Placement::server ? Type::at_server(given) : Type::at_clients(given, true);
    case Intrinsic::broadcast:
      if (!is_at(given, Placement::server)) return {};
      return Type::at_clients(given.member(), true);
    case Intrinsic::map:
      if (!is_struct_of(given, 2) || items[1].kind() != Type::Kind::placed) return {};
      return placed(type_of_call(items[0], items[1].member()), items[1].placement());
    case Intrinsic::zip: return zip_result(given);
    case Intrinsic::sum:
      if (!is_at(given, Placement::clients) || !has_only(given.member(), is_number)) return {};
      return Type::at_server(given.member());
    case Intrinsic::weighted_mean: return is_struct_of(given, 2) ? mean_result(items[0], items[1]) : std::nullopt;
    default: return is_struct_of(given, 4) ? aggregate_result(items[0], items[1], items[2], items[3]) : std::nullopt;
  }
}

/// Only federated_value looks at `of_value`: its parameter does not tell where the result is.
Type result_type(Intrinsic intrinsic, const Type& parameter, Placement of_value) {
  const Facts& facts = facts_of(intrinsic);
  std::optional<Type> result;
  try {
    result = find_result(intrinsic, parameter, of_value);
  } catch (InputError& error) {
    error.add_context(format_text("{}: ", facts.name));
    throw;
  }
  require(result.has_value(), "{} takes {}, got {}.", facts.name, facts.parameter, parameter);
  return *result;
}

Computation call(Intrinsic intrinsic, const Computation& argument, Placement of_value = Placement::server) {
  const Type type = Type::function(argument.type(), result_type(intrinsic, argument.type(), of_value));
  return Computation::constant(Value::intrinsic(facts_of(intrinsic).name), type)(argument);
}

}  // namespace

Intrinsic find_intrinsic(const std::string& name, const Type& type) {
  std::vector<std::string> names;
  names.reserve(intrinsics.size());
  for (const Facts& facts : intrinsics) names.emplace_back(facts.name);
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    throw NotFoundError(format_text("there is no intrinsic '{}'.{}", name, suggest(name, names)));
  const auto intrinsic = static_cast<Intrinsic>(found - names.begin());
  const Type result = result_type(intrinsic, type.parameter(), type.result().node().placement);
  require(type.result().accepts(result), "{} of {} gives {}, not {}.", name, type.parameter(), result, type.result());
  return intrinsic;
}

Computation federated_value(const Computation& value, Placement placement) {
  return call(Intrinsic::value, value, placement);
}

Computation federated_broadcast(const Computation& value) { return call(Intrinsic::broadcast, value); }

Computation federated_map(const Computation& function, const Computation& value) {
  return call(Intrinsic::map, Computation::structure({function, value}));
}

Computation federated_zip(const Computation& values) { return call(Intrinsic::zip, values); }
Computation federated_sum(const Computation& value) { return call(Intrinsic::sum, value); }

Computation federated_weighted_mean(const Computation& value, const Computation& weight) {
  return call(Intrinsic::weighted_mean, Computation::structure({value, weight}));
}

Computation federated_aggregate(const Computation& value, const Computation& zero, const Computation& accumulate,
                                const Computation& report) {
  return call(Intrinsic::aggregate, Computation::structure({value, zero, accumulate, report}));
}

}  // namespace lamina::federated
