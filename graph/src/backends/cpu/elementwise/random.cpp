#include "ops/random.h"

#include <cmath>

#include "backends/cpu/elementwise/random.h"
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

constexpr hn::RebindToSigned<FloatTag> draw_tag;
/// Uniform numbers times 2^24.
using Draws = hn::Vec<decltype(draw_tag)>;

#if HWY_TARGET == HWY_SCALAR

struct Generator {
  explicit Generator(const int64_t* key) : seed(key[0]), counter(key[1]) {}

  template <class Body>
  void draw_group(uint64_t group, const Body& body) const {
    for (int64_t block = 0; block < group_blocks; ++block) {
      const philox::Words words = philox::block(seed, counter, group * group_blocks + block);
      for (int word = 0; word < 4; ++word) body(word * group_blocks + block, hn::Set(draw_tag, words[word] >> 8));
    }
  }

  uint64_t seed, counter;
};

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

struct Generator {
  HWY_INLINE explicit Generator(const int64_t* key) : counter(key[1]) {
    const uint64_t seed = key[0];
    for (uint64_t round = 0; round < philox::rounds; ++round) {
      keys[round][0] = splat_word(seed + round * philox::key_step0);
      keys[round][1] = splat_word((seed >> 32) + round * philox::key_step1);
    }
  }

  /// Calls `body(index, draws)` for the vectors of a group. Each lane works out one philox::block.
  template <class Body>
  HWY_INLINE void draw_group(uint64_t group, const Body& body) const {
    for (int64_t block = 0; block < group_blocks; block += lanes) {
      const uint64_t number = group * group_blocks + block;
      Words even[] = {hn::Add(splat_word(number), hn::Iota(word_tag, 0)), splat_word(number >> 32), splat_word(counter),
                      splat_word(counter >> 32)};
      Words odd[] = {odd_to_even(even[0]), even[1], even[2], even[3]};
      LAMINA_UNROLL
      for (const auto& key : keys) {
        mix(even, key[0], key[1]);
        mix(odd, key[0], key[1]);
      }
      LAMINA_UNROLL
      for (int word = 0; word < 4; ++word) {
        const Words bits = hn::OddEven(even_to_odd(odd[word]), even[word]);
        body(word * group_blocks + block, hn::BitCast(draw_tag, hn::ShiftRight<8>(bits)));
      }
    }
  }

  Words keys[philox::rounds][2];
  uint64_t counter;
};

#endif

/// Calls `body(index, draws, access)` for `count` elements from `first` on. The index counts from there.
template <class Body>
HWY_INLINE void for_each_draw(const int64_t* key, int64_t first, int64_t count, const Body& body) {
  const Generator generator(key);
  for (int64_t done = 0; done < count;) {
    const int64_t skipped = (first + done) % group_elements, length = std::min(group_elements - skipped, count - done);
    int32_t draws[group_elements + lanes];
    hn::StoreU(hn::Zero(draw_tag), draw_tag, draws + group_elements);
    generator.draw_group((first + done) / group_elements,
                         [&](int64_t i, Draws drawn) HWY_ATTR { hn::StoreU(drawn, draw_tag, draws + i); });
    for_each_vector(length, [&](int64_t i, auto access)
                                HWY_ATTR { body(done + i, hn::LoadU(draw_tag, draws + skipped + i), access); });
    done += length;
  }
}

/// Dropout keeps the elements whose draws are above this.
HWY_INLINE Draws last_dropped(double rate) {
  return hn::Set(draw_tag, static_cast<int32_t>(std::ceil(static_cast<float>(rate) * 0x1p24F)) - 1);
}

HWY_FLATTEN void draw_uniform(const int64_t* key, int64_t first, int64_t count, float* y) {
  for_each_draw(key, first, count, [&](int64_t i, Draws draws, auto access) HWY_ATTR {
    access.store(hn::Mul(hn::ConvertTo(float_tag, draws), splat(0x1p-24F)), y + i);
  });
}

HWY_FLATTEN void drop_elements(const int64_t* key, int64_t first, int64_t count, double rate, const float* x,
                               float* y) {
  const Draws bound = last_dropped(rate);
  const Floats scale = splat(static_cast<float>(1 / (1 - rate)));
  for_each_draw(key, first, count, [&](int64_t i, Draws draws, auto access) HWY_ATTR {
    const Floats factor = hn::IfThenElseZero(hn::RebindMask(float_tag, hn::Gt(draws, bound)), scale);
    access.store(hn::Mul(access.load(x + i), factor), y + i);
  });
}

HWY_FLATTEN void draw_bits(const int64_t* key, double rate, std::span<uint64_t> groups) {
  const Generator generator(key);
  const Draws bound = last_dropped(rate);
  for (uint64_t& word : groups) {
    uint64_t kept = 0;
    generator.draw_group(word, [&](int64_t i, Draws draws) HWY_ATTR {
      uint8_t bytes[8] = {};
      hn::StoreMaskBits(draw_tag, hn::Gt(draws, bound), bytes);
      kept |= (bytes[0] | uint64_t{bytes[1]} << 8) << i;
    });
    word = kept;
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(draw_uniform);
HWY_EXPORT(drop_elements);
HWY_EXPORT(draw_bits);

Chunks chunks_of(const KernelRequest& request) { return {elements(request.outputs[0]), 2, philox::group_elements}; }

Kernel plan_uniform(const prim::RandomUniform& /*op*/, const KernelRequest& request) {
  return {.run = [chunks = chunks_of(request)](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      HWY_DYNAMIC_DISPATCH(draw_uniform)(args.in<int64_t>(0), first, count, args.out<float>() + first);
    });
  }};
}

Kernel plan_dropout(const prim::Dropout& op, const KernelRequest& request) {
  auto run = [chunks = chunks_of(request), rate = op.rate](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      drop_out(args.in<int64_t>(1), first, count, rate, args.in<float>(0) + first, args.out<float>() + first);
    });
  };
  return {.run = run, .in_place = {{.output = 0, .input = 0}}};
}

}  // namespace

void drop_out(const int64_t* key, int64_t first, int64_t count, double rate, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(drop_elements)(key, first, count, rate, x, y);
}

void draw_kept_bits(const int64_t* key, double rate, std::span<uint64_t> groups) {
  HWY_DYNAMIC_DISPATCH(draw_bits)(key, rate, groups);
}

void add_random_kernels(KernelTable& table) {
  table.add<prim::RandomUniform>(plan_uniform);
  table.add<prim::Dropout>(DType::float32, plan_dropout);
}

}  // namespace lamina::cpu
#endif
