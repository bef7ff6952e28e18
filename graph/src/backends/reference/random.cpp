#include "ops/random.h"

#include "backends/reference/reference.h"
#include "ops/philox.h"

namespace lamina::reference {
namespace {

Kernel plan_uniform(const prim::RandomUniform& op, const KernelRequest& /*request*/) {
  return {[count = int64_t{op.shape.elements()}](const KernelArgs& args) {
    const auto* key = args.in<int64_t>(0);
    for (int64_t i = 0; i < count; ++i)
      args.out<float>()[i] = philox::to_uniform(philox::bits_of_element(key[0], key[1], i));
  }};
}

}  // namespace

void add_random_kernels(KernelTable& table) { table.add<prim::RandomUniform>(plan_uniform); }

}  // namespace lamina::reference
