#pragma once

#include <lamina/graph/concrete_function.h>
#include <lamina/graph/control_flow.h>

#include "base/lists.h"
#include "functions/bodies/plan_cache.h"
#include "ir/trace.h"

namespace lamina::detail {

struct Body;
using BodyPtr = std::shared_ptr<const Body>;
using Bodies = std::vector<BodyPtr>;

/// A finished trace that ops can run: a function, a branch, a loop's round, or a derivative of one of these.
struct Body {
  enum class Kind : uint8_t {
    /// Users see it: callbacks are told of it and of its forward and backward functions.
    function,
    part,
    /// Made in eager code for one use, so it is not worth planning.
    transient,
  };
  using Attributes = std::map<std::string, ConcreteFunction::Attribute>;

  Body(const std::string& stem, Kind kind, Program program);

  /// `stem`, and a number that makes it unique.
  std::string stem, name;
  Kind kind;
  /// Its arguments end with the captures.
  Program program;
  /// What its ops do beside reading and writing the program's variables.
  Effect effect = Effect::pure;
  /// The tensors around it that it uses.
  Tensors captures;
  std::vector<std::string> input_names, output_names, stateful_ops;

  mutable PlanCache plans;
  /// Guards the members below.
  mutable std::mutex mutex;
  mutable Attributes attributes;
  /// The bodies made from this one under `gradient_version` of the registry, and the attributes that name them.
  mutable std::map<std::string, std::shared_ptr<const void>> derived;
  mutable Attributes derived_attributes;
  mutable uint64_t gradient_version = 0;

  const Graph& graph() const { return program.graph; }
  /// The graph's outputs for inputs like these.
  Specs infer(const Specs& inputs) const;
};

/// A graph as it was traced, with its variables, and with origins that begin inside it.
struct Traced {
  Graph graph;
  /// Symbolic tensors, and floats that a tape around it may be watching.
  Tensors captures;
  std::vector<Guard> guards;
  /// The first variable that it made; empty if none.
  std::string new_variable;
};

/// Traces `callable`. Symbols in `inputs` keep the meaning that they have outside it.
Traced trace_body(const Specs& inputs, const FlatBody& callable);

/// Bodies of which one will run. They all take the same captures and variables.
std::vector<std::shared_ptr<Body>> make_bodies(const std::vector<std::string>& stems, Body::Kind kind,
                                               std::vector<Traced> traces);
std::shared_ptr<Body> make_body(const std::string& stem, Body::Kind kind, Traced traced);
/// The kind for a part that is traced here and now.
Body::Kind part_kind();

/// The graph's inputs: the arguments, the captures, and a read of each variable.
Tensors inputs_for(const Body& body, const Tensors& arguments);
/// Assigns the graph's last outputs to the variables that it writes, as one update of `op`, and gives the results.
Tensors store_writes(const Body& body, const Tensors& outputs, std::string_view op);

/// As `ConcreteFunction::config`, but captures and variables are plain inputs, and writes plain outputs.
Config write_without_variables(const BodyPtr& body);

/// Tells the function callbacks of the body, if it is a function.
void announce(const BodyPtr& body);

}  // namespace lamina::detail
