#include "functions/stand_ins.h"

#include <algorithm>

#include "functions/bodies/body.h"

namespace lamina::detail {

Variables written_variables(const ConcreteFunction& function) {
  const Program& program = function.body()->program;
  return picked(program.variables, {program.written.begin(), program.written.end()});
}

Tensors call_with_stand_ins(const ConcreteFunction& function, const Tensors& arguments, const Variables& stand_ins) {
  const Body& body = *function.body();
  require(std::ranges::equal(stand_ins, function.variables(), {}, &Variable::spec, &Variable::spec),
          "the function '{}' needs a stand-in of the same shape and type for each of its variables.", body.stem);
  const Tensors inputs = joined(arguments, body.captures);
  return body.plans.get(body.program, inputs)->run(inputs, stand_ins);
}

}  // namespace lamina::detail
