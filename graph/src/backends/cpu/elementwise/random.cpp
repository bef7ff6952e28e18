#include "ops/random.h"

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/threads.h"
#include "ops/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/random.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t group_blocks = philox::group_blocks, group_elements = philox::group_elements;

#if HWY_TARGET == HWY_SCALAR

void draw_blocks(uint64_t seed, uint64_t counter, uint64_t number, float* uniform) {
  const philox::Words words = philox::block(seed, counter, number);
  for (int word = 0; word < 4; ++word) uniform[word * group_blocks] = philox::to_uniform(words[word]);
}

#else

constexpr hn::RebindToUnsigned<FloatTag> word_tag;
constexpr hn::Repartition<uint64_t, FloatTag> pair_tag;
using Words = hn::Vec<decltype(word_tag)>;

HWY_INLINE Words splat_word(uint64_t value) { return hn::Set(word_tag, static_cast<uint32_t>(value)); }
HWY_INLINE Words product(Words words, uint32_t multiplier) {
  return hn::BitCast(word_tag, hn::MulEven(words, splat_word(multiplier)));
}
HWY_INLINE Words odd_to_even(Words words) {
  return hn::BitCast(word_tag, hn::ShiftRight<32>(hn::BitCast(pair_tag, words)));
}
HWY_INLINE Words even_to_odd(Words words) {
  return hn::BitCast(word_tag, hn::ShiftLeft<32>(hn::BitCast(pair_tag, words)));
}

/// One of Philox's rounds in the even lanes. The odd ones take the upper halves of the products, and are never read.
HWY_INLINE void mix(Words (&words)[4], Words key0, Words key1) {
  const Words product0 = product(words[0], philox::multiplier0);
  const Words product1 = product(words[2], philox::multiplier1);
  words[0] = hn::Xor3(odd_to_even(product1), words[1], key0);
  words[1] = product1;
  words[2] = hn::Xor3(odd_to_even(product0), words[3], key1);
  words[3] = product0;
}

/// philox::block in each lane, from `number` on, which is a multiple of the lanes.
HWY_INLINE void draw_blocks(uint64_t seed, uint64_t counter, uint64_t number, float* uniform) {
  Words even[] = {hn::Add(splat_word(number), hn::Iota(word_tag, 0)), splat_word(number >> 32), splat_word(counter),
                  splat_word(counter >> 32)};
  Words odd[] = {odd_to_even(even[0]), even[1], even[2], even[3]};
  LAMINA_UNROLL
  for (uint64_t round = 0; round < philox::rounds; ++round) {
    const Words key0 = splat_word(seed + round * philox::key_step0);
    const Words key1 = splat_word((seed >> 32) + round * philox::key_step1);
    mix(even, key0, key1);
    mix(odd, key0, key1);
  }
  LAMINA_UNROLL
  for (int word = 0; word < 4; ++word) {
    const Words bits = hn::OddEven(even_to_odd(odd[word]), even[word]);
    const auto top_bits = hn::BitCast(hn::RebindToSigned<FloatTag>(), hn::ShiftRight<8>(bits));
    Whole::store(hn::Mul(hn::ConvertTo(float_tag, top_bits), splat(0x1p-24F)), uniform + word * group_blocks);
  }
}

#endif

/// Calls `body(index, uniform, access)` for the elements from `first` on, which starts a group.
template <class Body>
HWY_INLINE void for_each_draw(const int64_t* key, int64_t first, int64_t count, const Body& body) {
  const uint64_t seed = key[0];
  const uint64_t counter = key[1];
  for (int64_t start = first; start < first + count; start += group_elements) {
    float uniform[group_elements];
    for (int64_t block = 0; block < group_blocks; block += lanes) {
      draw_blocks(seed, counter, start / group_elements * group_blocks + block, uniform + block);
    }
    for_each_vector(std::min(group_elements, first + count - start),
                    [&](int64_t i, auto access) HWY_ATTR { body(start + i, Whole::load(uniform + i), access); });
  }
}

HWY_FLATTEN void draw_uniform(const int64_t* key, int64_t first, int64_t count, float* y) {
  for_each_draw(key, first, count,
                [&](int64_t i, Floats uniform, auto access) HWY_ATTR { access.store(uniform, y + i); });
}

HWY_FLATTEN void drop_out(const int64_t* key, int64_t first, int64_t count, double rate, const float* x, float* y) {
  const auto threshold = static_cast<float>(rate);
  const auto scale = static_cast<float>(1 / (1 - rate));
  for_each_draw(key, first, count, [&](int64_t i, Floats uniform, auto access) HWY_ATTR {
    const Floats factor = hn::IfThenElseZero(hn::Ge(uniform, splat(threshold)), splat(scale));
    access.store(hn::Mul(access.load(x + i), factor), y + i);
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(draw_uniform);
HWY_EXPORT(drop_out);

Chunks chunks_of(const KernelRequest& request) { return {elements(request.outputs[0]), 2, philox::group_elements}; }

Kernel plan_uniform(const prim::RandomUniform& /*op*/, const KernelRequest& request) {
  return {.run = [chunks = chunks_of(request)](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      HWY_DYNAMIC_DISPATCH(draw_uniform)(args.in<int64_t>(0), first, count, args.out<float>());
    });
  }};
}

Kernel plan_dropout(const prim::Dropout& op, const KernelRequest& request) {
  auto run = [chunks = chunks_of(request), rate = op.rate](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      HWY_DYNAMIC_DISPATCH(drop_out)(args.in<int64_t>(1), first, count, rate, args.in<float>(0), args.out<float>());
    });
  };
  return {.run = run, .in_place = {{.output = 0, .input = 0}}};
}

}  // namespace

void add_random_kernels(KernelTable& table) {
  table.add<prim::RandomUniform>(plan_uniform);
  table.add<prim::Dropout>(DType::float32, plan_dropout);
}

}  // namespace lamina::cpu
#endif
